"""Tables that are read in place (CSV, JSON and Parquet files, and frames), and the writing of files."""

from oncedb.sources.datasets import source_of
from oncedb.sources.files import FileSource
from oncedb.sources.formats import file_stem
from oncedb.sources.frames import FrameSource
from oncedb.sources.open import (
    read_csv,
    read_file,
    read_into,
    read_json,
    read_json_objects,
    read_parquet,
    write_file,
)
from oncedb.sources.opening import opening
from oncedb.sources.progress import reporting_to
from oncedb.sources.source import Source
from oncedb.sources.whole_files import glob, read_blob, read_text

__all__ = [
    "FileSource",
    "FrameSource",
    "Source",
    "file_stem",
    "glob",
    "opening",
    "read_blob",
    "read_csv",
    "read_file",
    "read_into",
    "read_json",
    "read_json_objects",
    "read_parquet",
    "read_text",
    "reporting_to",
    "source_of",
    "write_file",
]
