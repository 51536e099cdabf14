"""Trying a prompt on the guards that are live on this board."""
