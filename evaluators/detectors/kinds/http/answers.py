"""Finding the score in an endpoint's answer. An answer may repeat a secret, so no error here quotes a value of it."""

import json
import sys

import jmespath
from jmespath.exceptions import JMESPathError

from evaluators.errors import BoardError, counted, first_few, quoted


def check_score_path(path: str) -> None:
    """Raises `BoardError` unless this is a JMESPath expression."""
    try:
        jmespath.compile(path)
    except JMESPathError:
        raise BoardError(
            f"--score-path {quoted(path)} is not JMESPath. Write it as in results[0].score, with double quotes round "
            'a name that holds other signs, as in scores."self-harm".'
        ) from None


def score_in(content: bytes, path: str, *, may_name_fields: bool) -> float | bool:
    """Returns the number or the verdict that the path picks from a JSON answer, or raises `BoardError`."""
    try:
        answer = json.loads(content)
    except (ValueError, RecursionError):
        raise BoardError("The endpoint's answer is not JSON. Check --endpoint.") from None
    subject = f"--score-path {quoted(path)}"
    try:
        value = jmespath.search(path, answer)
    except (JMESPathError, TypeError):
        raise BoardError(f"{subject} has an unknown function, or one that does not fit the answer.") from None
    if isinstance(value, int | float):
        if not abs(value) <= sys.float_info.max:
            raise BoardError(f"{subject} gives NaN or an infinite number, which is no score.")
        return value
    if value is None:
        shape = " The answer is a list, so a path starts as [0] does." if isinstance(answer, list) else ""
        if isinstance(answer, dict) and answer and may_name_fields:
            shape = f" The answer's fields are {first_few(answer, 10)}."
        raise BoardError(f"{subject} matches nothing in the answer, or a null.{shape}")
    if isinstance(value, list):
        found = f"a list of {counted(len(value), 'value')}. Take one with PATH | [0], or the largest with max(PATH)"
    elif isinstance(value, dict):
        found = "an object. Name one of its fields, or take the largest with max(values(PATH))"
    else:
        found = "text. Read a number with to_number(PATH), or make a verdict with PATH == 'unsafe'"
    raise BoardError(f"{subject} must give a number, true or false, and it gives {found}.")
