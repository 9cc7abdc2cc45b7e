"""The ways in which a column of text may spell booleans and numbers."""

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N")
