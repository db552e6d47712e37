"""How numbers, findings and results are worded and shown."""
