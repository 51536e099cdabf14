"""Keeping secrets out of the options that go in a record, which may be published."""

import os
import re
from collections.abc import Callable
from typing import Any

_SECRET_NAME = re.compile(
    r"secret|passw|credential|authori[sz]|cookie|signature|connection.?string|(key|token|auth)s?$"
)
_SECRET_VALUE = re.compile(
    r"\b(sk-|hf_|Bearer )|://[^/\s]*@|[?&](key|token|sig)\w*=|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}"
)
_KEY_VARIABLE_ENDINGS = ("KEY", "TOKEN", "SECRET", "PASSWORD")


def may_be_secret(value: str, name: str = "") -> bool:
    """Says whether a value looks like a secret by its shape or its field's name, or holds a key of the environment."""
    keys = (key.strip() for variable, key in os.environ.items() if variable.endswith(_KEY_VARIABLE_ENDINGS))
    # Some servers take any short word as their key, and a field may hold that word by chance.
    holds_key = any(key in value for key in keys if len(key) >= 8)
    return holds_key or bool(_SECRET_NAME.search(name.lower()) or _SECRET_VALUE.search(value))


def map_strings(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """Applies `change` to each string of parsed JSON, and gives it the name of the field that holds the string."""
    if isinstance(value, dict):
        return {key: map_strings(each, change, key) for key, each in value.items()}
    if isinstance(value, list):
        return [map_strings(each, change, name) for each in value]
    return change(name, value) if isinstance(value, str) else value
