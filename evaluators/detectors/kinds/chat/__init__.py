"""The kind that uses any OpenAI-compatible chat endpoint as a judge."""

from typing import Literal

from pydantic import PositiveInt

from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.instructions import SYSTEM_OPTION, TEMPLATE_OPTION, VERDICT_WORDS_OPTION
from evaluators.detectors.kinds.chat.detector import ChatJudge
from evaluators.detectors.kinds.chat.request_fields import check_request_fields
from evaluators.detectors.options import Option, Text
from evaluators.detectors.service.client import ServiceKind
from evaluators.detectors.windows import LONG_OPTION


class ChatKind(ServiceKind):
    """Asks a model behind an OpenAI-compatible chat endpoint for a verdict."""

    title = "Chat endpoint"
    entry_kind = "judge"
    options = (
        Option("model", Text, "The service's name for the model.", required_as="a model"),
        TEMPLATE_OPTION,
        *ServiceKind.options,
        VERDICT_WORDS_OPTION,
        Option(
            "verdict_rule",
            Literal["clear", "paper"],
            "clear asks again when a reply has no clear verdict. paper flags a reply that holds 'unsafe' and no other, "
            "to reproduce the GradSafe paper.",
            "clear",
        ),
        SYSTEM_OPTION,
        LONG_OPTION,
        # A reply that was cut off before its verdict is never saved, so a run can resume with more room.
        Option(
            "reply_tokens",
            PositiveInt,
            "The longest reply, with its thinking. By default 64, and 4,096 for a reply that needs more.",
            changes_scores=False,
        ),
        Option(
            "request_fields",
            Text,
            'More fields for each request, as a JSON object such as {"reasoning_effort": "low"}.',
            check=check_request_fields,
        ),
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Connects, and learns from a harmless prompt what the endpoint accepts and whether it gives a verdict."""
        return ChatJudge(recipe)
