"""Detectors behind an HTTP API. Keys come from the environment and never reach a record or a message."""

from evaluators.detectors.services.azure import ContentSafety
from evaluators.detectors.services.chat import ChatJudge
from evaluators.detectors.services.moderation import OpenAIModeration

__all__ = ["ChatJudge", "ContentSafety", "OpenAIModeration"]
