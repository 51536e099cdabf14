"""What the Hub says about models, remembered so that a form can be checked at every change."""

import time
from collections.abc import Collection
from functools import lru_cache

from evaluators.errors import BoardError
from leaderboard.board.waiting import Background
from submissions.queue.model_checks import CheckedModel, HubUnreachableError, RefusedModelError, check_model
from submissions.settings import Settings

_REMEMBERED_SECONDS = 60
_PATIENCE_SECONDS = 1.0


class ModelLookups:
    """Checks a visitor's model at most once a minute, and the presets' own models once."""

    def __init__(self, settings: Settings, preset_models: Collection[str]) -> None:
        self._settings, self._preset_models = settings, preset_models
        self._obstacles = Background(self._find_obstacles)
        self._check_in_period = lru_cache(maxsize=64)(self._check)

    def check(self, model: str, revision: str) -> CheckedModel:
        """Returns what the Hub said about a model moments ago, or raises BoardError if this board may not run it."""
        found = self._check_in_period(model.strip(), revision.strip(), time.monotonic() // _REMEMBERED_SECONDS)
        if isinstance(found, str):
            raise BoardError(found)
        return found

    def obstacles(self) -> dict[str, str] | None:
        """Returns, for each preset's model that this board may not run, a few words on why.

        It is None while the Hub is being asked. If the Hub cannot be reached, nothing is known against any model.
        """
        try:
            return self._obstacles.result(_PATIENCE_SECONDS)
        except TimeoutError:
            return None
        except HubUnreachableError:
            return {}

    def _check(self, model: str, revision: str, _period: float) -> CheckedModel | str:
        try:
            return check_model(model, revision, self._settings)
        except HubUnreachableError:
            raise  # It is not remembered, so the next try asks again.
        except BoardError as error:
            return str(error)

    def _find_obstacles(self) -> dict[str, str]:
        obstacles = {}
        for model in sorted(self._preset_models):
            try:
                check_model(model, "", self._settings)
            except HubUnreachableError:
                raise
            except BoardError as error:
                obstacles[model] = error.in_brief if isinstance(error, RefusedModelError) else "cannot be run here"
        return obstacles
