"""GROUP BY. Each thread folds rows into records of its own; finished groups go on in batches of records."""
