"""Bytes to cells. Score files, users' own tables and declared files are all read here, by `reader.py`."""
