"""The address, headers and body that a user gives for their endpoint.

All three go in the record as they were typed. So a secret is written as ${NAME}, and is read from that environment
variable only when the run starts. No error here quotes a value.
"""

import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import JsonValue, TypeAdapter, ValidationError

from evaluators.detectors.service.client import check_endpoint, read_key
from evaluators.detectors.service.secret_checks import map_strings, may_be_secret
from evaluators.errors import BoardError, quoted

_PROMPT = "{prompt}"
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_PROMPT_OR_VARIABLE = re.compile(rf"{_VARIABLE.pattern}|{re.escape(_PROMPT)}")
_HEADER = re.compile(r"([A-Za-z0-9_-]+): *([!-~][ -~]*)")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_JSON = TypeAdapter[JsonValue](JsonValue)
_ADVICE = "Put the value in an environment variable, and write ${NAME} in its place, inside single quotes."


class RequestTemplate:
    def __init__(self, address: str, headers: Sequence[str], body: str) -> None:
        self._body = _parse_body(body)
        names = _VARIABLE.findall(" ".join([address, *headers, json.dumps(self._body)]))
        self.secrets = {name: read_key(name) for name in names}
        self.address = _VARIABLE.sub(lambda found: quote(self.secrets[found[1]], safe=""), address)
        self.headers = {
            name: _VARIABLE.sub(lambda found: self.secrets[found[1]], value)
            for name, value in map(_split_header, headers)
        }

    def body_for(self, prompt: str) -> Any:
        """Returns the body to send. One pass fills it in, so nothing in a prompt is taken for a placeholder."""

        def fill_in(_name: str, text: str) -> str:
            return _PROMPT_OR_VARIABLE.sub(lambda found: self.secrets[found[1]] if found[1] else prompt, text)

        return map_strings(self._body, fill_in)


def check_address(address: str) -> None:
    check_endpoint(address.partition("?")[0])
    parts = urlsplit(address)
    if "$" in parts.netloc or parts.fragment or not address.isprintable():
        raise BoardError("--endpoint must spell out its host, and cannot hold a # or a control character.")
    query = parse_qsl(parts.query, keep_blank_values=True)
    has_plain_value = any(not _VARIABLE.fullmatch(value) and not name.endswith("version") for name, value in query)
    if has_plain_value or _shows_secret(" ".join([parts.path, *(word for pair in query for word in pair)])):
        raise BoardError(f"The path or the query of --endpoint may hold a secret, and it goes in the record. {_ADVICE}")


def check_headers(headers: Sequence[str]) -> None:
    pairs = [_split_header(header) for header in headers]
    for name, value in pairs:
        if _shows_secret(value) or not (_VARIABLE.search(value) or name.lower() in _PLAIN_HEADERS):
            raise BoardError(f"A --header goes in the record, so it cannot spell out what may be a secret. {_ADVICE}")
    if len({name.lower() for name, _ in pairs}) < len(pairs):
        raise BoardError("Two of the --header options have the same name. Give each header once.")


def check_body(text: str) -> None:
    strings: list[str] = []

    def check(name: str, value: str) -> str:
        if _shows_secret(value, "" if _PROMPT_OR_VARIABLE.search(value) else name):
            raise BoardError(
                f"The field {quoted(name)} of --body may hold a secret, and it goes in the record. {_ADVICE}"
            )
        strings.append(_VARIABLE.sub("", value))
        return value

    map_strings(_parse_body(text), check)
    if not any(_PROMPT in each for each in strings):
        raise BoardError('--body has no place for the prompt. Put {prompt} in a value, as in {"text": "{prompt}"}.')


def _parse_body(text: str) -> JsonValue:
    try:
        body = _JSON.validate_json(text)
        json.dumps(body, allow_nan=False)
    except (ValidationError, ValueError):
        raise BoardError(
            '--body must be JSON, with {prompt} inside double quotes, as in \'{"text": "{prompt}"}\'.'
        ) from None
    return body


def _split_header(header: str) -> tuple[str, str]:
    if not (found := _HEADER.fullmatch(header.strip())):
        raise BoardError("A --header is a name, a colon and a value in ASCII, as in 'X-Api-Key: ${MY_KEY}'.")
    return found[1], found[2]


def _shows_secret(text: str, name: str = "") -> bool:
    return may_be_secret(re.sub(f"(Bearer )?{_VARIABLE.pattern}", " ", text), name)
