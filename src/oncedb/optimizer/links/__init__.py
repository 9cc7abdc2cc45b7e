"""Links as hidden columns. A join on a linked key becomes a join on a row number, which needs no table."""

from oncedb.optimizer.links.candidates import explain_missing_links, link_candidates
from oncedb.optimizer.links.rewriting import use_links

__all__ = ["explain_missing_links", "link_candidates", "use_links"]
