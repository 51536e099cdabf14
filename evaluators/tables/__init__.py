"""Turns a file into a table of text cells. Score files and users' own tables of prompts are both read here."""

from evaluators.tables.reader import read_table

__all__ = ["read_table"]
