"""What the statements that write have in common: appending rows, checking keys and keeping indexes."""
