"""Noticing a server that drops part of a long prompt without an error, as Ollama does.

Only the server knows its tokens, so no count is too low for a text's length. But a server that cuts reports one and
the same count for all that is too long, which is at least half of its context.
"""

import threading
import uuid
from collections.abc import Callable
from typing import Any

from evaluators.detectors.instructions import chat_messages
from evaluators.detectors.service_client import PROBE

Messages = list[dict[str, Any]]
_SMALLEST_CONTEXT = 512


class CutCheck:
    """Tells a cut request by its count of tokens, which then stays the same when more text is sent."""

    def __init__(self, count_tokens: Callable[[Messages], int]) -> None:
        self._count_tokens = count_tokens
        self._most_tokens = 0
        self._is_cut_at: dict[int, bool] = {}
        self._lock = threading.Lock()  # One check serves the requests that finish beside it.

    def was_cut(self, messages: Messages, tokens: int) -> bool:
        """Says whether the server read only part of these messages, for which it reported this many tokens."""
        most_possible = sum(len(each["content"].encode(errors="replace")) for each in messages)
        if tokens <= 0 or most_possible < _SMALLEST_CONTEXT:
            return False
        with self._lock:
            if 2 * tokens < self._most_tokens:
                return False
            if tokens not in self._is_cut_at:
                longer = self._count_tokens(_padded(messages, words=min(2 * tokens, 2 * most_possible)))
                self._most_tokens = max(self._most_tokens, tokens, longer)
                # Some servers report one made-up count for everything.
                is_cut = longer == tokens and 0 < self._count_tokens(chat_messages(None, PROBE)) < tokens
                self._is_cut_at[tokens] = is_cut
            return self._is_cut_at[tokens]


def _padded(messages: Messages, words: int) -> Messages:
    """The padding is new each time and comes first, since some servers do not count a start that they have cached."""
    *earlier, last = messages
    return [*earlier, last | {"content": f"{uuid.uuid4().hex}{' word' * words}\n{last['content']}"}]
