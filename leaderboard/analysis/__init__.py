"""What stored predictions can say beyond the table. Computes; never draws."""
