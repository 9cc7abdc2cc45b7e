"""From a plan to a program. It chooses each node's method and runs nothing. Start at `nodes`."""
