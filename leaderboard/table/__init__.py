"""The paper-style table, and the files it can be saved as."""
