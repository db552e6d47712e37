"""Reading users' tables, and saving and loading fits.

Each part of a fit has a pair of functions here, one to plain data and one back. They spell out every
saved name as a string, so renaming a class or a field changes no file. Never change such a string:
add a format and a migration instead.
"""
