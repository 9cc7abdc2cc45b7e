"""What operators do when their data is larger than `memory_limit`.

An array that does not fit lies in a mapped file (`files`), where generated code reads it like any other.
The rest of this package sees to it that such arrays are worked on a piece or a partition at a time.
"""
