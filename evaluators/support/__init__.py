"""Plumbing that knows nothing of prompts or detectors."""
