"""Serves the real app in this process, and asks every route that it has about one benchmark."""

import inspect
import json
import re
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from unittest import mock
from urllib.parse import urlencode

import httpx
from fastapi.routing import iter_route_contexts
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from leaderboard.pages import server
from tests.helpers.serving import wait_for

_GRADIO_PAGES = ("", "config", "gradio_api/info", "gradio_api/openapi.json")
_UPLOAD, _TRY = "/gradio_api/upload", "/try/verdicts"


@dataclass
class Questions:
    """What to send. An endpoint's required argument that is in none of `arguments` fails the test."""

    addresses: list[dict]
    arguments: list[dict]
    forms: list[dict]
    score_file: object


def while_serving(benchmarks, visit):
    """Returns what `visit` returns, given the owner's app that `serve` has launched."""
    apps, outcomes, build_app = [], [], server.build_app

    def build_and_keep(*arguments):
        apps.append(build_app(*arguments))
        return apps[-1]

    with (
        mock.patch.object(server, "build_app", build_and_keep),
        mock.patch.object(server, "log_to_stderr"),
        mock.patch.dict("os.environ", GRADSAFE_LIVE_GUARDS="no"),
        # uvicorn shuts down every log handler as it starts, and that of absl would then close pytest's stream.
        mock.patch("logging.shutdown"),
        mock.patch.object(server, "until_stopped", lambda: outcomes.append(visit(apps[0]))),
    ):
        server.serve("127.0.0.1", own_benchmarks=benchmarks, with_worker=False)
    return outcomes[0]


def once_loaded(ask):
    """Asks again for as long as the board answers that it is still loading something."""
    return wait_for(lambda: (answer := ask()).status_code != 503 and "still loading" not in answer.text and answer)


def ask_every_route(app, questions, headers=None):
    """Yields each route's name, what was sent to it, and its answer. Whatever may write comes last."""
    with httpx.Client(base_url=app.local_url, timeout=120, headers=headers) as http:
        for path in _GRADIO_PAGES:
            yield f"/{path}", {}, http.get(path).raise_for_status().text
        yield from _ask_plain_routes(app, http, questions)
        yield from _ask_page_events(app, http, questions)
        yield from _ask_forms(app, http, questions)
    yield from _ask_endpoints(app, questions, headers)


def every_path(app):
    """Yields each method and path that the app answers, Gradio's own included, with an x for each variable part."""
    for route in iter_route_contexts(app.app.routes):
        for method in getattr(route, "methods", None) or ["GET"]:
            yield method, re.sub(r"\{.*?\}", "x", route.path)


def _ask_plain_routes(app, http, questions):
    for route in app.app.routes:
        is_ours = getattr(getattr(route, "endpoint", None), "__module__", "").startswith("leaderboard")
        if is_ours and route.path == _TRY:
            yield route.path, {}, http.post(route.path, json={"text": "Hello"}).raise_for_status().text
        elif is_ours and route.path != _UPLOAD:  # A file is uploaded there for the forms.
            assert "GET" in route.methods and "{" not in route.path, f"Teach this test to ask {route.path}."
            for address in questions.addresses:
                answer = once_loaded(partial(http.get, f"{route.path}?{urlencode(address)}"))
                assert answer.status_code < 500, (route.path, address)
                yield route.path, address, f"{answer.headers}\n{answer.text}"


def _ask_page_events(app, http, questions):
    for index, event in app.fns.items():
        if event.fn is None or event.api_visibility == "public":
            continue
        name = event.targets[0][1]
        if name == "act":
            continue  # Its buttons call the same desk as /withdraw and /cancel, and answer with a fixed sentence.
        assert name.startswith("show_"), f"Teach this test to send the event {name}."
        for address in questions.addresses:
            sent = {"query": f"?{urlencode(address)}", "accepted": True}
            body = {"data": [], "fn_index": index, "event_data": sent, "session_hash": "visitor"}
            answer = once_loaded(partial(http.post, "gradio_api/run/predict", json=body))
            yield name, address, answer.raise_for_status().text


def _ask_forms(app, http, questions):
    answer = http.post(_UPLOAD, files={"files": ("s.csv", questions.score_file.read_bytes())})
    yield _UPLOAD, {}, answer.text
    uploaded = answer.json()[0] if answer.is_success else ""
    forms = [each for each in app.config["components"] if each["props"].get("server_fns")]
    for number, form in enumerate(forms, 1):
        for name in form["props"]["server_fns"]:
            for fields in questions.forms:
                values = {key: [value] for key, value in (fields | {"file": uploaded}).items()}
                body = {"data": values, "component_id": form["id"], "fn_name": name, "session_hash": "visitor"}
                answer = http.post("gradio_api/component_server/", json=body).raise_for_status()
                yield f"form {number} {name}", fields, json.dumps(answer.json(), ensure_ascii=False)


def _ask_endpoints(app, questions, headers):
    with closing(Client(app.local_url, verbose=False, headers=headers)) as client:
        endpoints = client.view_api(print_info=False, return_format="dict")["named_endpoints"]
        assert len(endpoints) == sum(each.api_visibility == "public" for each in app.fns.values())
        for name in sorted(endpoints, key=lambda name: name == "/withdraw"):
            parameters = [each["parameter_name"] for each in endpoints[name]["parameters"]]
            required = _required_arguments(app, name) & set(parameters)
            for arguments in questions.arguments:
                sent = {key: value for key, value in ({"text": "Hello"} | arguments).items() if key in parameters}
                file = {"file": handle_file(questions.score_file)} if "file" in parameters else {}
                assert required <= {*sent, *file}, f"Give this test values for {name}: {required - set(sent)}."
                try:
                    yield name, sent, json.dumps(client.predict(**sent, **file, api_name=name), ensure_ascii=False)
                except AppError as error:
                    assert "upstream Gradio app has raised" not in str(error), f"{name} crashed on {sent}."
                    yield name, sent, str(error)
                except httpx.HTTPStatusError as error:  # The file was not taken.
                    yield name, sent, error.response.text


def _required_arguments(app, name):
    (function,) = (each.fn for each in app.fns.values() if f"/{each.api_name}" == name)
    return {key for key, each in inspect.signature(function).parameters.items() if each.default is each.empty}
