"""From a parsed statement to a program, and the caches that spare a repeated one that work."""
