"""A page words advice as its own controls, and the API as its own parameters. Neither shows a command's flag."""

import html
import re
from contextlib import closing

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from tests.helpers.every_route import once_loaded, while_serving
from tests.helpers.queueing import CHAT_MODEL, CONFIG, model_files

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


def ask_form(app, form_id, content=None, **values):
    """Returns the form's own HTML, and what it answers to a change and to its button."""
    (form,) = (each for each in app.config["components"] if f'id="{form_id}"' in str(each["props"].get("value")))
    with httpx.Client(base_url=app.local_url, timeout=120) as http:
        values = {name: [value] for name, value in ({"benchmark": "starter", "name": "Mine"} | values).items()}
        if content:
            values["file"] = http.post("gradio_api/upload", files={"files": ("mine.csv", content)}).json()

        def regions(name):
            body = {"data": values, "component_id": form["id"], "fn_name": name, "session_hash": "owner"}
            return once_loaded(lambda: http.post("gradio_api/component_server/", json=body)).json()["regions"]

        checked, sent = regions("check"), regions("send")
    answers = (
        form["props"]["value"] + checked.get("labels", ""),
        checked["preview" if content else "model"],
        sent["outcome"],
    )
    return map(html.unescape, answers)


def check_form(app, form_id, content, control):
    shown, *answers = ask_form(app, form_id, content)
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


UNCLEAR_LABELS = model_files(CONFIG | {"id2label": {"0": "north", "1": "south"}})
# Each model's files, the choices, and what the answer must say.
MODELS = [
    (UNCLEAR_LABELS, {"kind": "classifier"}, "Tick at least one of the model's labels"),
    (CHAT_MODEL, {"kind": "guard"}, "Choose which guard it is"),
    (CHAT_MODEL, {"kind": "guard", "preset": "no-such-guard"}, "Choose a guard preset"),
    (CHAT_MODEL, {"kind": "classifier"}, "is not a sequence classifier"),
    (model_files(), {"kind": "judge"}, "is not a language model"),
    ({"config.json": b"{}"}, {"kind": "classifier"}, "safetensors"),
]


def test_a_model_that_cannot_be_run_is_refused_in_the_words_of_the_form_or_the_api(empty_board, hub):
    def visit(app):
        for number, (files, choices, words) in enumerate(MODELS):
            hub.add_repo("model", f"maker/{number}", files)
            _, *answers = ask_form(app, "model-form", model=f"maker/{number}", benchmarks="starter", **choices)
            assert all(words in answer and not FLAG.search(answer) for answer in answers), answers
        with closing(Client(app.local_url, verbose=False)) as client, pytest.raises(AppError) as refusal:
            client.predict("maker/0", "classifier", ["starter"], api_name="/submit_judge")
        assert str(refusal.value).endswith("Name each unsafe one with unsafe_labels.")
        assert not empty_board.store.read().jobs

    while_serving([], visit)
