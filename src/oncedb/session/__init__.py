"""The state behind a connection, and the statements that tie the other packages together.

`session` lets one statement in at a time, and `dispatch` hands it to its file in `statements`.
`catalog` is what it can name, and `planning` makes its program or finds one that was made before.
"""

from oncedb.session.parameters import Parameters
from oncedb.session.session import Session

__all__ = ["Parameters", "Session"]
