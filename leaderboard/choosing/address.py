"""The parameters that the Choose tab adds to a page's address."""

from dataclasses import dataclass

from leaderboard.view import View


@dataclass(frozen=True)
class ViewWithNeeds(View):
    """Holds a view, and what is asked of a guard besides its `false_alarms`."""

    confidence: str = ""
    max_ms: str = ""
    max_parameters: str = ""
