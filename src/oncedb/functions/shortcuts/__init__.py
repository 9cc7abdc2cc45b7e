"""Generated code for the plain arguments of functions that otherwise run on batches.

A *shortcut* gives exactly what its batch function gives, or gives up on the row, which then goes to that
function. So it never raises an error, and it may leave out whatever is rare. It is compiled only into
kernels that expect many rows, and this package is imported with the first of them.
"""

import oncedb.functions.shortcuts.casts
import oncedb.functions.shortcuts.dates
import oncedb.functions.shortcuts.digests
import oncedb.functions.shortcuts.distances
import oncedb.functions.shortcuts.encodings
import oncedb.functions.shortcuts.formats
import oncedb.functions.shortcuts.json.functions
import oncedb.functions.shortcuts.list_numbers
import oncedb.functions.shortcuts.lists
import oncedb.functions.shortcuts.numbers
import oncedb.functions.shortcuts.patterns
import oncedb.functions.shortcuts.texts
import oncedb.functions.shortcuts.time_zones  # noqa: F401
from oncedb.functions.shortcuts.attempts import LONGEST_TEXT, SHORTCUTS, Attempt, NoShortcut

__all__ = ["LONGEST_TEXT", "SHORTCUTS", "Attempt", "NoShortcut"]
