"""A user's own request fields are sent, and no secret among them reaches a record or a message."""

import json

import pytest

from evaluators.detectors import DetectorSpec
from evaluators.errors import BoardError
from tests.evaluators.detectors.chat_endpoint import error, measure, reply
from tests.evaluators.detectors.loopback import KEY, serving
from tests.helpers.support import board_command

pytestmark = pytest.mark.usefixtures("keys")
SECRET = 'open/"sesame'


def test_a_secret_field_is_sent_and_is_in_no_record_or_message(monkeypatch, store_folder):
    monkeypatch.setenv("CHAT_SEARCH_KEY", SECRET)
    fields = '{"sources": [{"authentication": {"key": "${CHAT_SEARCH_KEY}"}}]}'
    with serving(lambda request: reply(text="safe")) as (address, requests):
        options = ["--endpoint", address, "--model", "judge", "--request-fields", fields, "--name", "Mine", "--json"]
        outcome = board_command("run", "chat", "-b", "starter", *options)
    assert outcome.code == 0, outcome.err
    assert requests[-1].body["sources"] == [{"authentication": {"key": SECRET}}]
    stored = b"".join(path.read_bytes() for path in store_folder.rglob("*") if path.is_file())
    assert b"${CHAT_SEARCH_KEY}" in stored
    assert b"sesame" not in stored + (outcome.out + outcome.err).encode()

    for echo in (error(f"Unknown key {SECRET}"), reply(text=f"Your key is {SECRET}")):
        with pytest.raises(BoardError, match=r"\[key\]") as raised:
            measure(lambda request, echo=echo: echo, request_fields=fields)
        assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('{"api_key": "sesame"}', "may hold a secret"),
        ('{"headers": [{"Authorization": "sesame"}]}', "may hold a secret"),
        ('{"user": "sk-sesame"}', "may hold a secret"),
        ('{"user": "sesame0123456789abcdefgh"}', "may hold a secret"),
        ('{"proxy": "http://me:sesame@127.0.0.1"}', "may hold a secret"),
        (json.dumps({"note": f"sesame {KEY}"}), "may hold a secret"),
        ('{"user": "${HF_TOKEN}"}', "starts with CHAT_"),
        ('{"api_key": sesame}', "must be a JSON object"),
        ('["sesame"]', "must be a JSON object"),
        ('{"top_p": NaN}', "must be a JSON object"),
        ('{"max_tokens": 5}', "--reply-tokens"),
        ('{"stream": true}', "cannot set stream"),
    ],
)
def test_unfit_request_fields_are_refused_without_being_quoted(fields, message):
    with pytest.raises(BoardError, match=message) as raised:
        DetectorSpec(kind="chat", model="judge", request_fields=fields)
    assert "sesame" not in str(raised.value)
