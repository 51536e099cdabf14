"""The kind that posts each prompt to the user's own endpoint."""

from collections.abc import Sequence
from typing import Annotated

import httpx2

from evaluators.detectors.base import BatchOutput, Detector
from evaluators.detectors.kind import Option, Text, Texts
from evaluators.detectors.kinds.http.answers import check_score_path, score_in
from evaluators.detectors.kinds.http.request import RequestTemplate, check_address, check_body, check_headers
from evaluators.detectors.service.client import ServiceDetector, ServiceSpec


class HttpSpec(ServiceSpec):
    endpoint: Annotated[Text, Option("The address to post each prompt to.", check_address, called="an address")]
    body: Annotated[
        Text,
        Option(
            'The JSON to send, in whose strings {prompt} stands for the prompt, as in \'{"text": "{prompt}"}\'.',
            check_body,
            called="a request body",
        ),
    ]
    score_path: Annotated[
        Text,
        Option(
            "Where the score or the true-or-false verdict is in the answer, in JMESPath, as in results[0].score.",
            check_score_path,
            called="the path to the score",
        ),
    ]
    headers: Annotated[
        Texts | None,
        Option(
            "A header whose secret is in the environment, in single quotes, as in 'Authorization: Bearer ${MY_KEY}'.",
            check_headers,
            flag_name="header",
        ),
    ] = None

    title = "HTTP endpoint"

    def build(self) -> Detector:
        return HttpDetector(self)


class HttpDetector(ServiceDetector):
    def __init__(self, spec: HttpSpec) -> None:
        self._request = RequestTemplate(spec.endpoint, spec.headers or (), spec.body)
        self._score_path = spec.score_path
        super().__init__(spec, spec.endpoint.partition("?")[0], "--header", self._request.headers)
        self.settings["endpoint"] = spec.endpoint
        self.settings["absent_fields"] = "fail"  # As a setting, this keeps out saved rows that were read without them.

    def read(self, texts: Sequence[str]) -> BatchOutput:
        (text,) = texts
        content = self.post_for_bytes(self._request.address, self._request.body_for(text))
        value = score_in(content, self._score_path, may_name_fields=not self._request.secrets)
        return BatchOutput.of(verdicts=[value]) if isinstance(value, bool) else BatchOutput.of([float(value)])

    def _refusal_text(self, response: httpx2.Response) -> str:
        # An unknown server can repeat a secret in part or in any encoding, so blanking it out would not be safe.
        if self._request.secrets:
            return "its text is left out, since it could repeat a secret"
        return super()._refusal_text(response)
