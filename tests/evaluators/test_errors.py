import ast
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.errors import quoted, without_flags
from leaderboard.pages.rendering import notice
from tests.helpers.support import ROOT

FLAG = re.compile(r"(?<![\w-])--[a-z]")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("This model has no chat template. Use --template paper.", "This model has no chat template."),
        (
            "The model's labels are 'A'. Name them (--unsafe-label, once each).",
            "The model's labels are 'A'. Name them.",
        ),
        (
            "The gap is 0.3, and --gap is 1. Lower --gap. Or wait.",
            "The gap is 0.3, and the setting “gap” is 1. Or wait.",
        ),
        ("--max-tokens leaves no room.", "The setting “max tokens” leaves no room."),
        ("It is taken. Join it as in: gradsafe-board run tfidf -b xstest", "It is taken."),
        ("Not found. See maker/a--b, or -0.5.", "Not found. See maker/a--b, or -0.5."),
        ("“Guard --fast” is withdrawn.", "“Guard --fast” is withdrawn."),
        ("", ""),
    ],
)
def test_flags_are_left_out_or_put_into_words(message, shown):
    assert without_flags(message) == shown


@given(st.lists(st.sampled_from(["--out", " -b ", ". ", "'", '"', "\\", " (--a)", "x", " ", "\n"])).map("".join))
def test_a_users_own_text_is_never_changed(text):
    message = f"The file's name is {quoted(text)}. Its column {quoted(text)} is blank."
    assert without_flags(f"{message} Use --score-column.") == message


def messages_in(path):
    """Yields each sentence in a module's strings, with a word in place of every value."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "value" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" not in node.value:
            yield node.value


def test_no_message_of_the_program_names_a_flag_on_a_page():
    paths = [path for package in ("evaluators", "submissions") for path in (ROOT / package).rglob("*.py")]
    with_flags = [text for path in paths for text in messages_in(path) if FLAG.search(text) and text.endswith(".")]
    assert len(with_flags) > 30
    assert [text for text in with_flags if FLAG.search(notice(text))] == []
