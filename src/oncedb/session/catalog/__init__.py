"""What a statement can name: the database's tables, temporary ones, frames, files and functions."""
