"""Users' tables, checked and turned into arrays: features, actions, dates and groups."""
