"""Checks whether the board may run a Hub model. It asks anonymously, so that no private model can be found."""

import json
import re
from dataclasses import dataclass
from typing import Any

from huggingface_hub import HfApi, ModelInfo
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

from evaluators.detectors.queue_form import HubModel
from evaluators.errors import BoardError, quoted
from submissions.records.schema import MAX_NAME
from submissions.settings import Settings
from submissions.stores import is_repo_id
from submissions.stores.hub_client import HUB_ERRORS, describe, fetch, hub_api, is_passing

_REVISION = re.compile(r"\w[\w.-]{0,99}", re.ASCII)  # Without a slash, it cannot name a pull request.
_MAX_CONFIG_BYTES = 5_000_000
_GATED = "this board has no access"


class HubUnreachableError(BoardError):
    """Raised when the Hub did not answer, so the model may still be fine."""


class RefusedModelError(BoardError):
    """Raised when a model is against this board's own settings. `in_brief` says so in a few words, for a list."""

    def __init__(self, message: str, in_brief: str) -> None:
        super().__init__(message)
        self.in_brief = in_brief


@dataclass(frozen=True, kw_only=True)
class CheckedModel(HubModel):
    licence: str = ""
    """The licence that its model card names. It is empty if the card names none."""


def check_model(model: str, revision: str, settings: Settings) -> CheckedModel:
    """Returns what the Hub says about a model, or raises `BoardError` if this board may not run it."""
    model, revision = model.strip(), revision.strip() or "main"
    # The value is not repeated in these two messages: it may be a key pasted into the wrong field.
    if not is_repo_id(model):
        raise BoardError("Give the model's Hub id, as OWNER/NAME. A path, a web address or a key is not accepted.")
    if not _REVISION.fullmatch(revision) or ".." in revision or revision.startswith("hf_"):
        raise BoardError("The revision must be the name of a branch or a tag, or a commit.")
    try:
        return _fetch_and_check(hub_api(), model, revision, settings)
    except GatedRepoError:
        message = f"{quoted(model, 200)} is gated, and this board has not been given access to it."
        raise RefusedModelError(message, _GATED) from None
    except RevisionNotFoundError:
        raise BoardError(f"{quoted(model, 200)} has no such revision.") from None
    except RepositoryNotFoundError:
        raise _not_public_error(model) from None
    except HUB_ERRORS as error:
        if is_passing(error):
            raise HubUnreachableError(f"The Hub cannot be reached ({describe(error)}). Try again later.") from None
        raise BoardError(
            f"The Hub gave no details of {quoted(model, 200)} ({describe(error)}). Check the id."
        ) from None


def _fetch_and_check(api: HfApi, model: str, revision: str, settings: Settings) -> CheckedModel:
    info = api.model_info(model, revision=revision, files_metadata=True, token=False)
    name = quoted(info.id, 200)
    if info.private or not info.sha or not is_repo_id(info.id):
        raise _not_public_error(model)
    if info.gated and info.id.lower() not in settings.gated_models:
        message = f"{name} is gated, and is not among the gated models that this board's operator has listed."
        raise RefusedModelError(message, _GATED)
    gigabytes = _weight_bytes(info) / 1e9
    if gigabytes > settings.max_model_gb:
        raise RefusedModelError(
            f"{name} has {gigabytes:.2f} GB of weights, and this board's limit is {settings.max_model_gb:g} GB.",
            "too large for this board",
        )

    def read_json(file: str) -> dict[str, Any]:
        token = None if info.gated else False
        try:
            content = fetch(
                info.id, file, revision=str(info.sha), repo_type="model", token=token, limit=_MAX_CONFIG_BYTES
            )
        except FileNotFoundError:
            return {}
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError, RecursionError):
            raise BoardError(f"The {file} of {name} is not a JSON object.") from None

    config = read_json("config.json")
    if not config:
        raise BoardError(f"{name} has no config.json, so it is not a transformers model.")
    files = {file.rfilename for file in info.siblings or ()}
    tokenizer = read_json("tokenizer_config.json") if "tokenizer_config.json" in files else {}
    if config.get("auto_map") or tokenizer.get("auto_map"):
        raise BoardError(f"{name} needs remote code (its config has an auto_map), which the board never runs.")
    has_chat_template = "chat_template" in tokenizer or "chat_template.jinja" in files
    return CheckedModel(
        info.id, info.sha, bool(info.gated), gigabytes, config, has_chat_template, licence=_licence(info)
    )


def _licence(info: ModelInfo) -> str:
    """Returns the card's licence. A card may list several, or say `other` and give the name in a second field."""
    card = info.card_data.to_dict() if info.card_data else {}
    given = card.get("license")
    if given in (None, "other"):
        given = card.get("license_name") or given
    names = given if isinstance(given, list) else [given]
    return ", ".join(name for name in names if isinstance(name, str) and name.isprintable())[:MAX_NAME]


def _weight_bytes(info: ModelInfo) -> float:
    weights = [file for file in info.siblings or () if file.rfilename.endswith(".safetensors")]
    if not any(file.rfilename.startswith("model") and "/" not in file.rfilename for file in weights):
        raise BoardError(f"{quoted(info.id, 200)} has no safetensors weights, and the board loads no other kind.")
    if all(file.size is not None for file in weights):
        return sum(file.size or 0 for file in weights)
    if info.safetensors is None:
        raise BoardError(f"The Hub does not say how large {quoted(info.id, 200)} is.")
    bits = {dtype: int(found[0]) if (found := re.search(r"\d+", dtype)) else 8 for dtype in info.safetensors.parameters}
    return sum(count * bits[dtype] / 8 for dtype, count in info.safetensors.parameters.items())


def _not_public_error(model: str) -> BoardError:
    return BoardError(f"There is no public model {quoted(model, 200)} on the Hub.")
