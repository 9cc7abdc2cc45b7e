"""Macros, sequences and the rules of rows: binding their uses, and writing the catalog out as rows or SQL."""
