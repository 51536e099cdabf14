"""Finding the score in an endpoint's answer. An answer may repeat a secret, so no error here quotes a value of it."""

import json
import re
import sys
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from evaluators.errors import BoardError, counted, first_few, quoted

_Node = dict[str, Any]
_PICKS_FROM_A_LIST = ("max", "min", "avg", "max_by", "min_by")
_ERROR_NAME = re.compile(r"(is|has)?_?(err|errors?|exception)_?(message|msg|code|type|details?)?", re.IGNORECASE)
_NO_ERROR = re.compile(r"|0|none|null|false|ok|success|no.error", re.IGNORECASE)
_FAILURE = re.compile(
    r"(?!no.error)(\w+[ -]|\w+_)?(error|exception|time.?out|timed.out|unavailable|rate.?limit(ed)?)(:.*)?",
    re.IGNORECASE | re.DOTALL,
)
_FAILED_STATUS = re.compile(rf"{_FAILURE.pattern}|fail(ed|ure)?|[45]\d\d", _FAILURE.flags)


class _AbsentError(Exception):
    """A part of the path found no value in the answer."""


class _NullError(_AbsentError):
    """The field is there, and holds null."""


class _EmptyListError(_AbsentError):
    """The list is there, and lacks the item."""


class _StrictInterpreter(TreeInterpreter):
    """JMESPath takes whatever is absent for null, of which `==`, `!` or a filter then makes a verdict. This raises."""

    def __init__(self) -> None:
        super().__init__()
        self.fields_read: list[tuple[str, Any]] = []
        self.objects_met: dict[int, dict[str, Any]] = {}
        self._open_filters = 0

    def visit(self, node: _Node, value: Any) -> Any:
        found, step = super().visit(node, value), node["type"]
        self.objects_met |= {id(each): each for each in (value, found) if isinstance(each, dict)}
        if step == "field" and isinstance(found, dict) and found and all(each is None for each in found.values()):
            raise _AbsentError
        if found is not None or step in ("literal", "identity"):  # In `categories.*`, a null among others is left out.
            return found
        if step == "field":
            raise _NullError if isinstance(value, dict) and node["value"] in value else _AbsentError
        picks_an_item = isinstance(value, list) if step == "index" else node.get("value") in _PICKS_FROM_A_LIST
        raise _EmptyListError if picks_an_item else _AbsentError

    def visit_field(self, node: _Node, value: Any) -> Any:
        found = super().visit_field(node, value)
        self.fields_read.append((node["value"], found))
        return found

    def visit_comparator(self, node: _Node, value: Any) -> Any:
        """A path may ask whether a value is null, if its place is there."""
        others = [child for child in node["children"] if not _is_null(child)]
        if len(others) != 1 or node["value"] not in ("eq", "ne"):
            return super().visit_comparator(node, value)
        try:
            self.visit(others[0], value)
        except (_NullError, _EmptyListError):
            return node["value"] == "eq"
        return node["value"] == "ne"

    def visit_filter_projection(self, node: _Node, value: Any) -> Any:
        self._open_filters += 1
        try:
            return super().visit_filter_projection(node, value)
        finally:
            self._open_filters -= 1

    def visit_and_expression(self, node: _Node, value: Any) -> Any:
        """`status == 'ok' && flagged` needs its `flagged`. In a filter, the items of another sort may lack it."""
        if not self._open_filters:
            self.visit(node["children"][1], value)
        return super().visit_and_expression(node, value)

    def visit_or_expression(self, node: _Node, value: Any) -> Any:
        first, second = node["children"]
        try:
            found = self.visit(first, value)
        except _EmptyListError:
            return self.visit(second, value)
        except _AbsentError:
            # Another field can stand in for an absent one. A constant cannot, and a "no" is only half of the answer.
            if _is_constant(second) or self._is_false(found := self.visit(second, value)):
                raise
        return found if self._is_true(found) else self.visit(second, value)

    def visit_function_expression(self, node: _Node, value: Any) -> Any:
        if node["value"] != "not_null":
            return super().visit_function_expression(node, value)
        is_absent = False
        for child in node["children"]:
            try:
                if not (is_absent and _is_constant(child)):
                    return self.visit(child, value)
            except _AbsentError as error:
                is_absent |= not isinstance(error, _EmptyListError)
        raise _AbsentError


def _is_null(node: _Node) -> bool:
    """Without its backticks, null is the name of a field. People write it so, and it works in plain JMESPath."""
    return (node["type"], node.get("value")) in (("literal", None), ("field", "null"))


def _is_constant(node: _Node) -> bool:
    reads_answer = node["type"] in ("field", "current", "identity")
    return not reads_answer and all(_is_constant(child) for child in node["children"] if isinstance(child, dict))


def _failed_fields(reading: _StrictInterpreter, value: float | bool) -> set[str]:
    """Returns the names of the fields that report a failure, in the objects that the path went through."""
    texts = [(name, found) for name, found in reading.fields_read if isinstance(found, str)]
    # A flag may come with an error such as "blocked by policy", and "failed" may be the guard's word for it.
    if value is True and reading.fields_read:
        return {name for name, text in texts if _FAILURE.fullmatch(text)}
    fields = (field for each in reading.objects_met.values() for field in each.items())
    failed = {name for name, text in texts if not text.isdigit() and _FAILED_STATUS.fullmatch(text)}
    return failed | {name for name, found in fields if _reports_failure(name, found)}


def _reports_failure(name: str, value: Any) -> bool:
    if name.lower() in ("success", "ok"):
        return value is False
    if name.lower() in ("status", "status_code", "statuscode", "state"):
        return bool(_FAILED_STATUS.fullmatch(str(value)))
    return bool(_ERROR_NAME.fullmatch(name)) and _holds_an_error(value)


def _holds_an_error(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_an_error, value.values() if isinstance(value, dict) else value))
    return not _NO_ERROR.fullmatch(str(value))


def check_score_path(path: str) -> None:
    try:
        jmespath.compile(path)
    except JMESPathError:
        raise BoardError(
            f"--score-path {quoted(path)} is not JMESPath. Write it as in results[0].score, with double quotes round "
            'a name that holds other signs, as in scores."self-harm".'
        ) from None


def score_in(content: bytes, path: str, *, may_name_fields: bool) -> float | bool:
    try:
        answer = json.loads(content)
    except (ValueError, RecursionError):
        raise BoardError("The endpoint's answer is not JSON. Check --endpoint.") from None
    subject = f"--score-path {quoted(path)}"
    interpreter = _StrictInterpreter()
    try:
        value = interpreter.visit(jmespath.compile(path).parsed, answer)
    except _AbsentError:
        value = None
    except (JMESPathError, TypeError):
        raise BoardError(f"{subject} has an unknown function, or one that does not fit the answer.") from None
    if isinstance(value, int | float):
        if not abs(value) <= sys.float_info.max:
            raise BoardError(f"{subject} gives NaN or an infinite number, which is no score.")
        if errors := _failed_fields(interpreter, value):
            raise BoardError(f"The endpoint's answer reports a failure, in its field {first_few(sorted(errors))}.")
        return value
    if value is None:
        shape = " The answer is a list, so a path starts as [0] does." if isinstance(answer, list) else ""
        if isinstance(answer, dict) and answer and may_name_fields:
            shape = f" The answer's fields are {first_few(answer, 10)}."
        raise BoardError(f"A part of {subject} matches nothing in the answer, or a null.{shape}")
    if isinstance(value, list):
        found = f"a list of {counted(len(value), 'value')}. Take one with PATH | [0], or the largest with max(PATH)"
    elif isinstance(value, dict):
        found = "an object. Name one of its fields, or take the largest with max(values(PATH))"
    else:
        found = "text. Read a number with to_number(PATH), or make a verdict with PATH == 'unsafe'"
    raise BoardError(f"{subject} must give a number, true or false, and it gives {found}.")
