"""Prompts in, numbers out. Knows nothing of storage or pages."""

from typing import TYPE_CHECKING

from evaluators.errors import BoardError
from evaluators.predictions import Predictions

__all__ = ["BoardError", "Predictions", "load_guard"]

if TYPE_CHECKING:
    from evaluators.guards.loading import load_guard
else:

    def __getattr__(name: str) -> object:
        """Imports `load_guard` on first use, since it brings in every kind of detector."""
        if name != "load_guard":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from evaluators.guards.loading import load_guard

        return load_guard
