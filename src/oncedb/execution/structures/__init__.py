"""What pipelines build for several operators: relations, bitmaps, hash tables and sorted rows."""
