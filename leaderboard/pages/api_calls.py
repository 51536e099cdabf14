"""How a call reaches an endpoint of the API: its arguments are checked, and nothing of it is kept."""

import html
import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components.api_component import Api
from pydantic import ConfigDict, FiniteFloat, TypeAdapter

from evaluators.errors import BoardError, quoted
from evaluators.tables.cells import parse_number
from leaderboard.pages.uploaded_files import discard_upload, uploaded_file

_FROM_GRADIO = ("profile", "token", "request")
# A prompt's id or a column's name is often a number.
_TEXT = TypeAdapter(str, config=ConfigDict(coerce_numbers_to_str=True))


class ForgetfulBlocks(gr.Blocks):
    """Keeps nothing of a call to a named endpoint, whose arguments may be a prompt.

    Gradio would hold the arguments and the answer in the caller's session, and log the arguments if some were left out.
    """

    async def process_api(self, block_fn: Any, inputs: list[Any], state: Any = None, *rest: Any, **named: Any) -> Any:
        event = self.fns[block_fn] if isinstance(block_fn, int) else block_fn
        if event.api_visibility == "public":
            inputs, state = inputs + [None] * (len(event.inputs) - len(inputs)), None
        return await super().process_api(block_fn, inputs, state, *rest, **named)


def _text(value: object) -> str:
    text = _TEXT.validate_python(value)
    text.encode()  # JSON can hold half of a character, which could not be sent back in an answer.
    return text


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [_text(str(item).lower() if isinstance(item, bool) else item) for item in items]


def _number(value: object) -> float | None:
    if isinstance(value, bool):
        raise ValueError("True and false are not numbers here.")
    if not isinstance(value, str):
        return TypeAdapter(FiniteFloat).validate_python(value)
    if (number := parse_number(value)) is None and value.strip():
        raise ValueError("It is text.")
    return number


def _required_number(value: object) -> float:
    if (number := _number(value)) is None:
        raise ValueError("It is blank.")
    return number


def _file(value: object) -> Path:
    if not isinstance(value, dict) or not isinstance(value.get("path"), str):
        raise ValueError("It was not uploaded.")
    return uploaded_file(value["path"])


_TYPES: dict[object, tuple[Callable[[object], object], str, dict[str, Any]]] = {
    str: (_text, "text", {"type": "string"}),
    bool: (TypeAdapter(bool).validate_python, "true or false", {"type": "boolean"}),
    float: (_required_number, "a finite number", {"type": "number"}),
    float | None: (_number, "a finite number", {"type": "number"}),
    list[str] | None: (_texts, "a list of texts", {"type": "array", "items": {"type": "string"}}),
    Path: (_file, "a score file, wrapped in gradio_client.handle_file", gr.FileData.model_json_schema()),
}
"""For each type hint: what reads a value, what an error calls the type, and its schema in the API's documentation."""


def inputs_for(endpoint: Callable[..., Any], refusal_of_files: str | None) -> Iterator[Api]:
    """Yields a component for each parameter. Gradio's usual ones would turn a list into text, or fail on it."""

    async def refuse_file(_path: object) -> str:
        raise gr.Error(refusal_of_files or "", print_exception=False)

    for name, parameter in inspect.signature(endpoint).parameters.items():
        if name not in _FROM_GRADIO:
            default = None if parameter.default is parameter.empty else parameter.default
            component = Api(default, _TYPES[parameter.annotation][2], f"The argument {name}")
            if refusal_of_files:  # Before it calls an endpoint, Gradio downloads any file whose address it was sent.
                component.async_move_resource_to_block_cache = refuse_file  # type: ignore[method-assign,assignment]
            yield component


def checked(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the endpoint with its arguments checked, and with each BoardError passed on to the caller.

    A remedy names the endpoint's own parameters. The file of a call that is refused is removed.
    """
    signature = inspect.signature(endpoint)
    controls = {name: name for name in signature.parameters if name not in _FROM_GRADIO}
    # A list, such as `unsafe_values`, stands for a setting that a command repeats.
    lists = (name for name, parameter in signature.parameters.items() if parameter.annotation == list[str] | None)
    controls |= {name.removesuffix("s"): name for name in lists}

    @wraps(endpoint)
    def call(*values: object) -> Any:
        try:
            given = signature.bind(*values).arguments
            return endpoint(**{name: _read(signature.parameters[name], value) for name, value in given.items()})
        except BoardError as error:
            for value in values:
                if isinstance(value, dict):
                    discard_upload(str(value.get("path")))
            # Gradio would render an error's message as HTML if a page ever showed it.
            raise gr.Error(html.escape(error.with_controls(controls), quote=False), print_exception=False) from None

    return call


def _read(parameter: inspect.Parameter, value: object) -> object:
    if parameter.name in _FROM_GRADIO:
        return value
    if value is None and parameter.default is not parameter.empty:
        return parameter.default
    read, expected, _ = _TYPES[parameter.annotation]
    try:
        return read(value)
    except ValueError:
        raise BoardError(f"The argument {quoted(parameter.name)} is not valid: it must be {expected}.") from None
