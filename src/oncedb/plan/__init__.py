"""What every stage agrees on: types, expressions, plan nodes, columns in memory, and table sources."""
