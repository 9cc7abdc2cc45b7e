"""Evaluates a query over few series without a plan, whose fixed cost would be most of its time.

An instant vector is a grid with a row for each series and a column for each step. Range functions and folds
are the plans' own code, and the rest is arithmetic that IEEE 754 defines to the last bit. Whatever else a
query needs, and whatever may be an error, is left to its plan.
"""
