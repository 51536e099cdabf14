"""Checks the token that a Space is given. It must last, and should be able to do no more than the board needs."""

import os

from huggingface_hub.errors import HfHubHTTPError

from evaluators.benchmarks import BENCHMARKS
from evaluators.errors import BoardError
from submissions.stores.hub_client import account_of, hub_api, status_of

VARIABLE = "GRADSAFE_SPACE_TOKEN"


def given_token(results: str) -> str:
    """Returns the token without asking the Hub. The operator's own is never used in its place."""
    token = os.environ.get(VARIABLE, "").strip()
    if not token:
        raise _refusal(f"{VARIABLE} is not set.", results)
    if not (token.isascii() and token.isprintable()):
        raise _refusal(f"{VARIABLE} holds a character that no token has, which may be invisible.", results)
    if token.startswith("hf_oauth_"):
        raise _refusal(f"{VARIABLE} holds a token from signing in, which expires within 30 days.", results)
    return token


def warnings_about(token: str, results: str) -> list[str]:
    """Raises BoardError unless the Hub knows the token."""
    account = account_of(token)
    if account is None:
        raise _refusal(f"The Hub does not know the token in {VARIABLE}.", results)
    sources = (benchmark.declaration.source for benchmark in BENCHMARKS.values() if benchmark.declaration)
    gated = dict.fromkeys(source.hub for source in sources if source and source.gated and source.hub)
    warnings = [
        f"The Space's token cannot read the gated dataset {repo}, so the board will lack its prompts. Accept its terms "
        f"at https://huggingface.co/datasets/{repo}, and let the token read public gated repos."
        for repo in gated
        if not _has_access(token, repo)
    ]
    if account.token_role == "write":
        warnings.append(f"The token in {VARIABLE} can write all of its owner's repos. A fine-grained one is safer.")
    return warnings


def check_can_write(token: str, results: str) -> None:
    if not _has_access(token, results, write=True):
        raise BoardError(
            f"The token in {VARIABLE} cannot write {results}, so the app was not deployed. Add that right at "
            "https://huggingface.co/settings/tokens, and run the command again."
        )


def _has_access(token: str, dataset: str, *, write: bool = False) -> bool:
    try:
        hub_api().auth_check(dataset, repo_type="dataset", token=token, write=write)
    except HfHubHTTPError as error:
        if status_of(error) in (401, 403, 404):
            return False
        raise
    return True


def _refusal(cause: str, results: str) -> BoardError:
    return BoardError(
        f"{cause} A Space needs a token of its own. Make a fine-grained one at https://huggingface.co/settings/tokens "
        f"that may write {results}, and read public gated repos and any private benchmark's dataset. The repo must "
        f"exist first: hf repos create {results} --repo-type dataset --private"
    )
