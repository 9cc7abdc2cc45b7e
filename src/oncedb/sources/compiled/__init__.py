"""Machine code for the usual forms of large files. Whatever it declines is left to the general readers.

It takes nothing in a file on trust, and reads at most `SLACK` bytes past the end of what it is given.
"""

SLACK = 128
LEAST_BYTES = 1 << 22  # smaller files would not repay the compiling
