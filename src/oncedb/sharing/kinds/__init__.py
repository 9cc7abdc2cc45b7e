"""The kinds of sharing, a file each. `sharing.kind` says what one must do."""

from typing import Any

from oncedb.sharing.kind import Kind
from oncedb.sharing.kinds.group_bys import GroupBys
from oncedb.sharing.kinds.identical import Identical
from oncedb.sharing.kinds.percentiles import Percentiles
from oncedb.sharing.kinds.scans import Scans
from oncedb.sharing.kinds.sketches import Sketches
from oncedb.sharing.kinds.top_k import TopK
from oncedb.sharing.kinds.windows import Windows

KINDS: list[Kind[Any, Any]] = [
    Identical(),
    TopK(),
    Sketches(),
    Percentiles(),
    Scans(),
    GroupBys(),
    Windows(),
]
