"""Functions of lists, structs and JSON."""
