"""`Decision`, and what each kind of evidence adds to it."""
