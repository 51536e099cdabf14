"""The kind that posts each prompt to the user's own endpoint."""

from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.kinds.http.answers import check_score_path
from evaluators.detectors.kinds.http.detector import HttpDetector
from evaluators.detectors.kinds.http.request import check_address, check_body, check_headers
from evaluators.detectors.options import Option, Text, Texts
from evaluators.detectors.service.client import ServiceKind


class HttpKind(ServiceKind):
    """Sends a JSON body of the user's, and reads a score or a verdict from the answer."""

    title = "HTTP endpoint"
    options = (
        Option("endpoint", Text, "The address to post each prompt to.", required_as="an address", check=check_address),
        Option(
            "body",
            Text,
            'The JSON to send, in whose strings {prompt} stands for the prompt, as in \'{"text": "{prompt}"}\'.',
            required_as="a request body",
            check=check_body,
        ),
        Option(
            "score_path",
            Text,
            "Where the score or the true-or-false verdict is in the answer, in JMESPath, as in results[0].score.",
            required_as="the path to the score",
            check=check_score_path,
        ),
        Option(
            "headers",
            Texts,
            "A header whose secret is in the environment, in single quotes, as in 'Authorization: Bearer ${MY_KEY}'.",
            check=check_headers,
            flag_name="header",
        ),
        *(option for option in ServiceKind.options if option.name != "endpoint"),
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Reads the secrets from the environment, and prepares the connection."""
        return HttpDetector(recipe)
