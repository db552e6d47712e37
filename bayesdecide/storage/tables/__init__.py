"""Reading and writing users' tables as files."""
