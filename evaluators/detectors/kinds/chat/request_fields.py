"""The extra fields that a user adds to each chat request.

The option's text goes in the record, which may be published. So a secret is given as "${CHAT_NAME}", and is read from
that environment variable only when it is sent.
"""

import json
import re
from typing import Any

from pydantic import JsonValue, TypeAdapter, ValidationError

from evaluators.detectors.service.client import read_key
from evaluators.detectors.service.secret_checks import map_strings, may_be_secret
from evaluators.errors import BoardError, quoted

_OBJECT = TypeAdapter(dict[str, JsonValue])
_SET_ELSEWHERE = {
    "model": "Use --model.",
    "messages": "Use --template and --system.",
    "max_tokens": "Use --reply-tokens.",
    "max_completion_tokens": "Use --reply-tokens.",
    "stream": "Each reply is read whole.",
    "n": "One reply is read for each prompt.",
}
# Only these variables can be named, so that a command copied from a record cannot send the user's other keys away.
_VARIABLE = re.compile(r"\$\{(CHAT_\w+)\}")


def check_request_fields(text: str) -> None:
    fields = _parse(text)
    for name, advice in _SET_ELSEWHERE.items():
        if name in fields:
            raise BoardError(f"--request-fields cannot set {name}. {advice}")
    map_strings(fields, _refuse_secret)


def read_request_fields(text: str | None) -> tuple[dict[str, Any], list[str]]:
    """Returns the fields with their variables filled in, and those variables' values, which no message may show."""
    secrets: list[str] = []

    def fill_in(_name: str, value: str) -> str:
        if variable := _VARIABLE.fullmatch(value):
            value = read_key(variable[1])
            secrets.append(value)
        return value

    return map_strings(_parse(text or "{}"), fill_in), secrets


def _parse(text: str) -> dict[str, JsonValue]:
    try:
        fields = _OBJECT.validate_json(text)
        json.dumps(fields, allow_nan=False)
    except (ValidationError, ValueError):
        raise BoardError('--request-fields must be a JSON object, such as {"reasoning_effort": "low"}.') from None
    return fields


def _refuse_secret(name: str, value: str) -> str:
    if _VARIABLE.fullmatch(value):
        return value
    if "${" in value or may_be_secret(value, name):
        raise BoardError(
            f"The request field {quoted(name)} may hold a secret, and --request-fields goes in the record. Put the "
            'whole value in an environment variable whose name starts with CHAT_, and write "${CHAT_NAME}" instead.'
        )
    return value
