"""Where a database's bytes lie: a folder or memory. Nothing here knows of tables."""
