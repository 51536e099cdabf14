"""GradSafe (Xie, Fang, Pi and Gong, ACL 2024, arXiv:2402.13494), without ever forming a model's gradient."""

from evaluators.detectors.gradsafe.reader import AdaptReader, ZeroReader

__all__ = ["AdaptReader", "ZeroReader"]
