"""Tables, units, distributions and diagnostics that every other package builds on."""
