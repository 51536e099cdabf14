"""Making the results that ship with the board, from `entries.toml`."""
