"""Draws of each unit's outcome under each action, from whatever source."""
