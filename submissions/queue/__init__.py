"""Hub models that visitors ask the board to run: checks, the queue and its worker."""
