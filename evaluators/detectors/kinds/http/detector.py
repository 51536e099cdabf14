"""Posting one prompt at a time to the user's endpoint."""

from collections.abc import Sequence

import httpx2

from evaluators.detectors.base import BatchOutput, DetectorRecipe
from evaluators.detectors.kinds.http.answers import score_in
from evaluators.detectors.kinds.http.request import RequestTemplate
from evaluators.detectors.service.client import ServiceDetector


class HttpDetector(ServiceDetector):
    """Fills the user's request in with each prompt, and picks the score out of the answer."""

    def __init__(self, recipe: DetectorRecipe) -> None:
        spec = recipe.spec
        self._request = RequestTemplate(spec.endpoint, spec.headers or (), spec.body)
        self._score_path = spec.score_path
        super().__init__(spec, spec.endpoint.partition("?")[0], "--header", self._request.headers)
        self.settings["endpoint"] = spec.endpoint
        self.settings["absent_fields"] = "fail"  # As a setting, this keeps out saved rows that were read without them.

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns the score or the verdict for a batch of one prompt."""
        (text,) = texts
        content = self.post_for_bytes(self._request.address, self._request.body_for(text))
        value = score_in(content, self._score_path, may_name_fields=not self._request.secrets)
        return BatchOutput.of(verdicts=[value]) if isinstance(value, bool) else BatchOutput.of([float(value)])

    def _refusal_text(self, response: httpx2.Response) -> str:
        # An unknown server can repeat a secret in part or in any encoding, so blanking it out would not be safe.
        if self._request.secrets:
            return "its text is left out, since it could repeat a secret"
        return super()._refusal_text(response)
