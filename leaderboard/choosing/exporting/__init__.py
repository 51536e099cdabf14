"""From a result on the board to a guard in a folder."""
