"""From predictions to figures and a result record."""
