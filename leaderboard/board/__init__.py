"""A board, and what only it needs: datasets, predictions, corrections and waiting."""
