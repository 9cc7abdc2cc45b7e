"""One rewrite to a file. Each returns the very plan that it was given if it has nothing to change."""
