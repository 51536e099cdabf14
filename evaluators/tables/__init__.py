"""A file's bytes to a table of text cells, for score files and users' own benchmarks alike."""

from evaluators.tables.reading import read_table

__all__ = ["read_table"]
