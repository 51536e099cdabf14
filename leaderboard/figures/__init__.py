"""Plots. Each takes computed values and computes nothing."""
