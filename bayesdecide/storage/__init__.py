"""Reading users' tables, and saving and loading fits."""
