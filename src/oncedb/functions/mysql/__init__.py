"""What the MySQL dialect binds to where DuckDB has nothing like it. Each name starts with `mysql.`."""
