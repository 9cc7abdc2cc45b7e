"""Syntax trees of source files, from tree-sitter, with a few node types that all languages share."""
