"""SQL's types, their names, and how time is counted."""
