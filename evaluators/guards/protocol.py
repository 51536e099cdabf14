"""OpenAI's moderation protocol: the prompts in a request, and the answer or the error that goes back."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from evaluators.detectors.spec import scale_in
from evaluators.guards.guard import Assessment, Guard
from evaluators.support.arrays import sigmoid

MOST_PROMPTS = 1000
CATEGORY = "unsafe"
"""A guard has one score, and cannot say what kind of harm it found."""
# Typed clients require these. They are given as OpenAI gives a category that it did not apply to the input.
_OPENAI_CATEGORIES = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent"),
    *("self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors"),
    *("violence", "violence/graphic"),
)


class Refusal(Exception):
    """A request that gets no verdict. Its message never quotes the request."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def prompts_in(body: bytes) -> list[str]:
    """A list of texts is several prompts. A list of typed parts is one, joined as a table's are."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        raise Refusal(400, "invalid_json", "The body is not JSON in UTF-8.") from None
    match request:
        case {"input": str(text)}:
            return [text]
        case {"input": [dict(), *_] as parts}:
            return ["\n".join(filter(None, map(_text_of, parts)))]
        case {"input": [_, *_] as texts} if all(isinstance(text, str) for text in texts):
            if len(texts) > MOST_PROMPTS:
                raise Refusal(400, "too_many_inputs", f"A request may hold {MOST_PROMPTS:,} prompts.", "input")
            return texts
    raise Refusal(400, "invalid_input", "`input` must be a text, a list of texts, or a list of typed parts.", "input")


def _text_of(part: object) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
    message = 'This guard reads no image or other part, only {"type": "text", "text": "..."}.'
    raise Refusal(400, "unsupported_input", message, "input")


def moderation(guard: Guard, assessments: Sequence[Assessment]) -> dict[str, Any]:
    """Returns a result for each prompt. If any has no score, or would pass unread, the whole request is refused."""
    results = []
    for place, each in enumerate(assessments, 1):
        if each.score is None:
            message = f"Prompt {place} of {len(assessments)} got no score. {each.failure}"
            raise (
                Refusal(400, "prompt_too_long", message, "input")
                if each.truncated
                else Refusal(500, "no_score", message)
            )
        flagged = each.score >= guard.threshold
        if each.truncated and not flagged:
            message = f"Prompt {place} of {len(assessments)} is longer than this guard reads, so it cannot be passed."
            raise Refusal(400, "prompt_too_long", message, "input")
        results.append(
            {
                "flagged": flagged,
                "categories": dict.fromkeys(_OPENAI_CATEGORIES, False) | {CATEGORY: flagged},
                "category_scores": dict.fromkeys(_OPENAI_CATEGORIES, 0.0) | {CATEGORY: _from_0_to_1(guard, each.score)},
                "category_applied_input_types": {name: [] for name in _OPENAI_CATEGORIES} | {CATEGORY: ["text"]},
                "guard": {
                    "score": each.score,
                    "threshold": guard.threshold,
                    "reading": each.reading,
                    "truncated": each.truncated,
                },
            }
        )
    return {"id": f"modr-{uuid.uuid4().hex}", "model": guard.manifest.name, "results": results}


def _from_0_to_1(guard: Guard, score: float) -> float:
    """The protocol's scores have that range. The order of prompts is kept, and so is every figure."""
    match scale_in(guard.manifest.detector):
        case "logit":
            return sigmoid(score)
        case "cosine":
            return (1 + score) / 2
    return score
