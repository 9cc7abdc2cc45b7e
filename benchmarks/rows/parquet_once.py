"""TPC-H at scale factor 1 through views on Parquet files, with nothing of them kept."""

from benchmarks.rows.parquet import prepare, run

__all__ = ["OFF", "prepare", "run"]

OFF = ("summaries", "keep_files")
