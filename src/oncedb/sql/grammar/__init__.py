"""sqlglot's grammar, made to take what DuckDB takes. `sql.parsing` runs it."""
