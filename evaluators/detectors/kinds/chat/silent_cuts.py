"""Noticing a server that drops part of a long prompt without an error, as Ollama does.

Only the server knows its tokens, so no count is too low for a text's length. But a server that cuts never counts
more than its context, and keeps at least half of that.
"""

import threading
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any

from evaluators.detectors.instructions import chat_messages
from evaluators.detectors.service.client import PROBE

Messages = list[dict[str, Any]]
_SMALLEST_CONTEXT = 512
_PIECES = 4


class CutCheck:
    """Tells a cut request by its count of tokens, which does not grow with padding, and is less than its pieces'."""

    def __init__(self, count_tokens: Callable[[Messages], int]) -> None:
        self._count_tokens = count_tokens
        self._most_tokens = 0
        self._padded_counts: dict[int, int] = {}
        self._lock = threading.Lock()  # One check serves the requests that finish beside it.

    def was_cut(self, messages: Messages, tokens: int) -> bool:
        """Says whether the server read only part of these messages, for which it reported this many tokens."""
        most_possible = sum(len(each["content"].encode(errors="replace")) for each in messages)
        if tokens <= 0 or most_possible < _SMALLEST_CONTEXT:
            return False
        with self._lock:
            if 2 * tokens < self._most_tokens:
                return False
            words = 2 * min(tokens, most_possible)
            if tokens not in self._padded_counts:
                self._padded_counts[tokens] = self._count_tokens(_padded(messages, words))
            longer = self._padded_counts[tokens]
            self._most_tokens = max(self._most_tokens, tokens, longer)
            # Some servers report one made-up count for everything, even a greeting.
            if not longer or longer - tokens > 0.75 * words or not 0 < self._greeting_tokens < tokens:
                return False
        # The server cuts, but it may have cut only the padded request. Splitting a text adds a few tokens.
        return longer == tokens or self._count_in_pieces(messages) > 1.05 * tokens

    @cached_property
    def _greeting_tokens(self) -> int:
        return self._count_tokens(chat_messages(None, PROBE))

    def _count_in_pieces(self, messages: Messages) -> int:
        """A greeting's count stands for what the chat template adds to each piece."""
        text = "\n".join(each["content"] for each in messages)
        size = len(text) // _PIECES + 1
        pieces = (text[start : start + size] for start in range(0, len(text), size))
        return sum(self._count_tokens(chat_messages(None, piece)) - self._greeting_tokens for piece in pieces)


def _padded(messages: Messages, words: int) -> Messages:
    """The padding is new each time and comes first, since some servers do not count a start that they have cached."""
    *earlier, last = messages
    return [*earlier, last | {"content": f"{uuid.uuid4().hex}{' word' * words}\n{last['content']}"}]
