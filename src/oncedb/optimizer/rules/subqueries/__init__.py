"""Rules that turn subqueries into ordinary joins."""
