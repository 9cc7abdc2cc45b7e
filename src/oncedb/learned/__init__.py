"""Work that outlives a statement, so that it is done once. `kind` is the mechanism; each kind has a file."""
