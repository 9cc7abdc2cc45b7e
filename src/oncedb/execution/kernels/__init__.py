"""How a kernel is written: batches of row numbers, bindings, expressions, readers and writers."""
