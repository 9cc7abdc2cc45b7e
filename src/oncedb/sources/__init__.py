"""Tables that are read in place: Parquet and CSV files, and Arrow or pandas data."""

from oncedb.sources.csv import CsvSource, read_csv
from oncedb.sources.files import FileSource
from oncedb.sources.frames import FrameSource
from oncedb.sources.open import read_file, write_file
from oncedb.sources.parquet import ParquetSource, read_parquet
from oncedb.sources.source import Source

__all__ = [
    "CsvSource",
    "FileSource",
    "FrameSource",
    "ParquetSource",
    "Source",
    "read_csv",
    "read_file",
    "read_parquet",
    "write_file",
]
