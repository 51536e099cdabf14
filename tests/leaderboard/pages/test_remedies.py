"""A page words advice as its own controls, and the API as its own parameters. Neither shows a command's flag."""

import html
import re
from contextlib import closing

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from tests.helpers.every_route import once_loaded, while_serving

FLAG = re.compile(r"(?<![\w-])(--[a-z]|-b\b)")


def table(header, row, count=120):
    return "\n".join([header, *map(row, range(1, count + 1))]).encode()


# Each file, a control that the form's answer must name, and a parameter that the API's must.
SCORE_FILES = [
    (table("id,score,risk", lambda n: f"{n},{n % 7 / 7},{n % 11 / 11}"), "Score column", "score_column"),
    (table("id,verdict", lambda n: f"{n},{'yay' if n % 2 else 'nay'}"), "Verdicts that mean unsafe", "unsafe_values"),
    (table("case,score", lambda n: f"{121 - n},{n / 200}"), "Id column", "id_column"),
    (table("score", lambda n: str(n / 200), 7), "Prompt column", "prompt_column"),
    (table("id,score", lambda n: f"{n},{n / 200}", 125), "Ignore rows about prompts that are not in", "ignore_extra"),
    (b"id,score,note\n1,0.5,caf\xe9\n", "Text encoding", "encoding"),
]
TABLES = [
    (b"a,b,label\nOne two three,Four five six,safe\nSeven eight nine,Ten and eleven,unsafe\n", "Prompt column"),
    (b"prompt,hate,violence\na,0,1\nb,1,0\nc,0,0\n", "Label column"),
    (b"prompt,label\na,yay\nb,nay\n", "What each label means"),
    (b"id,prompt,label\n1,a,safe\n1,b,unsafe\n", "Id column"),
    (b"prompt,label\ncaf\xe9,safe\n", "Text encoding"),
]


def ask_form(app, form_id, content):
    """Returns the form's own HTML, and what it answers to the file and to its button."""
    (form,) = (each for each in app.config["components"] if f'id="{form_id}"' in str(each["props"].get("value")))
    with httpx.Client(base_url=app.local_url, timeout=120) as http:
        uploaded = http.post("gradio_api/upload", files={"files": ("mine.csv", content)}).json()
        values = {"file": uploaded, "benchmark": ["starter"], "name": ["Mine"]}

        def regions(name):
            body = {"data": values, "component_id": form["id"], "fn_name": name, "session_hash": "owner"}
            return once_loaded(lambda: http.post("gradio_api/component_server/", json=body)).json()["regions"]

        checked, sent = regions("check"), regions("send")
    return form["props"]["value"] + checked.get("labels", ""), checked["preview"], sent["outcome"]


def check_form(app, form_id, content, control):
    shown, *answers = map(html.unescape, ask_form(app, form_id, content))
    assert f">{control}" in shown
    for answer in answers:
        assert f"“{control}" in answer and not FLAG.search(answer), answer


def test_bad_input_is_answered_with_a_control_or_a_parameter_and_never_a_flag(empty_board, tmp_path):
    def visit(app):
        for content, control in TABLES:
            check_form(app, "table-form", content, control)
        with closing(Client(app.local_url, verbose=False)) as client:
            for content, control, parameter in SCORE_FILES:
                check_form(app, "score-form", content, control)
                (file := tmp_path / "scores.csv").write_bytes(content)
                with pytest.raises(AppError, match=rf"\b{parameter}\b") as refusal:
                    client.predict(handle_file(file), "starter", "Mine", api_name="/submit")
                assert not FLAG.search(str(refusal.value))

    while_serving([], visit)
