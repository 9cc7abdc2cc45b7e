"""Relations: queries that are put together by methods, and the ways to read their rows.

`relation` has the methods, `query` the SQL that they add up to, and `conversion` the rows in Python's forms.
"""
