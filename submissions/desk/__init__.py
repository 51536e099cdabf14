"""Every write that a person can ask for, with its checks."""
