"""Values in memory: vectors, their conversion to and from Arrow, and what a table of them offers."""
