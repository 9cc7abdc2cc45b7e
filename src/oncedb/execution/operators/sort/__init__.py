"""ORDER BY and LIMIT."""
