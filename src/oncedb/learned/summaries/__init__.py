"""Summaries: stored aggregates, learned from queries or declared as materialized views.

Planning finds a statement's `questions`. For each run, `answering` looks on the `shelf` for a summary that
`matching` accepts, and `upkeep` folds in its tables' `changes`. `choosing` decides which to build.
"""
