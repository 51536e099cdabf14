"""Puts the board on a Hugging Face Space, with a dataset repo as its store."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    SpaceCard,
    SpaceCardData,
    get_token,
)
from huggingface_hub.errors import RepositoryNotFoundError

from evaluators.benchmarks import BENCHMARKS, Benchmark, load_prompts
from evaluators.benchmarks.declaration import Source
from evaluators.benchmarks.sources.hub_dataset import HUB_PREFIX
from evaluators.errors import BoardError, Remedy, quoted
from evaluators.support.disk import APP_NAME
from leaderboard.board.datasets import DatasetCache
from leaderboard.hosting import space_token
from leaderboard.hosting.private_benchmarks import DECLARATIONS_SECRET, encode_declarations
from submissions.stores import is_repo_id
from submissions.stores.hub import HubStore
from submissions.stores.hub_client import HUB_ERRORS, describe, hub_api, status_of, username_of

_PACKAGES = ("evaluators", "submissions", "leaderboard")
_UPLOADED = (".py", ".csv", ".json", ".jsonl", ".html", ".css", ".js", ".md", ".svg", ".toml", ".txt")
_ENTRY_POINT = "from leaderboard.pages.server import serve\n\nserve()\n"
_ENTRY_POINT_WITH_PRIVATE = (
    "from leaderboard.hosting.private_benchmarks import deployed_benchmarks\n"
    "from leaderboard.pages.server import serve\n\nserve(own_benchmarks=deployed_benchmarks())\n"
)
_ADVICE = {
    401: "Sign in with `hf auth login`, with a token that may write.",
    402: "A Gradio Space needs a paid plan. A free account may host one on ZeroGPU: add {hardware} zero-a10g.",
    403: "Your token may not write there.",
}


@dataclass(frozen=True)
class Plan:
    """What a deployment would create and upload."""

    space: str
    results: str
    hardware: str | None
    files: dict[str, bytes]
    private_benchmarks: tuple[Benchmark, ...] = ()
    public_results: bool = False

    @property
    def store(self) -> str:
        return HUB_PREFIX + self.results

    def steps(self) -> list[str]:
        size = sum(map(len, self.files.values())) / 1e6
        private = self.private_benchmarks
        return [
            f"Check that the token in {space_token.VARIABLE} does not expire, and that it may write {self.results}.",
            *(
                f"Check that the dataset {_source_to_deploy(each).hub} is private, that the Space's token may read it, "
                f"and that {each.title} loads from it."
                for each in private
            ),
            f"Create the Gradio Space {self.space} on {self.hardware or 'cpu-basic'}, unless it exists.",
            f"Create the {'public' if self.public_results else 'private'} dataset repo {self.results} with its card. "
            "One that exists keeps its results, and stays as public or private as it is.",
            f"Set the Space's variable GRADSAFE_STORE to {self.store}.",
            "Set its variable GRADSAFE_OPERATORS to your user name, unless it is set.",
            "Set its secret HF_TOKEN to that token.",
            *([f"Set its secret {DECLARATIONS_SECRET} to the private benchmarks' declarations."] if private else []),
            f"Upload the app in one commit: {len(self.files)} files, {size:.1f} MB.",
        ]


def plan_deployment(
    space: str,
    results: str,
    hardware: str | None = None,
    private_benchmarks: Sequence[Benchmark] = (),
    *,
    public_results: bool = False,
) -> Plan:
    """Returns the plan for a Space and its results repo, without asking anything of the Hub."""
    for repo in (space, results):
        if not is_repo_id(repo):
            raise BoardError(f"A repo is named OWNER/NAME, not {quoted(repo)}.")
    _check_none_is_built_in()
    DatasetCache(private_benchmarks)  # It refuses two with one name, as the Space would.
    for benchmark in private_benchmarks:
        if str(_source_to_deploy(benchmark).hub).lower() == results.lower():
            raise BoardError(f"The results need a repo of their own, and {quoted(results, 200)} holds a benchmark.")
    root = Path(__file__).parents[2]
    files = {
        path.relative_to(root).as_posix(): path.read_bytes()
        for package in _PACKAGES
        for path in sorted((root / package).rglob("*"))
        if path.suffix in _UPLOADED
    }
    requirements = [line for line in metadata.requires(APP_NAME) or () if "extra ==" not in line]
    files["requirements.txt"] = "\n".join([*requirements, ""]).encode()
    files["app.py"] = (_ENTRY_POINT_WITH_PRIVATE if private_benchmarks else _ENTRY_POINT).encode()
    files["README.md"] = _space_card(results).encode()
    return Plan(space, results, hardware, files, tuple(dict.fromkeys(private_benchmarks)), public_results)


def deploy(plan: Plan) -> list[str]:
    """Carries out the plan, and returns any warnings. It is safe to run again, which is how a Space is upgraded."""
    token, operators_token = space_token.given_token(plan.results), get_token()
    if operators_token is None:
        raise BoardError(_ADVICE[401])
    operator, api = username_of(operators_token), hub_api()
    try:
        warnings = space_token.warnings_about(token, plan.results)
        has_results = api.repo_exists(plan.results, repo_type="dataset")
        if has_results:
            space_token.check_can_write(token, plan.results)
        for benchmark in plan.private_benchmarks:
            _check_dataset(benchmark, token)
        api.create_repo(plan.space, repo_type="space", space_sdk="gradio", space_hardware=plan.hardware, exist_ok=True)  # type: ignore[arg-type]
        HubStore(plan.results, creates_public=plan.public_results).append([])
        if not has_results:
            try:
                space_token.check_can_write(token, plan.results)
            except BoardError as error:
                raise error.within("The results repo and an empty Space now exist.") from None
        api.add_space_variable(plan.space, "GRADSAFE_STORE", plan.store)
        if "GRADSAFE_OPERATORS" not in api.get_space_variables(plan.space):
            api.add_space_variable(plan.space, "GRADSAFE_OPERATORS", operator)
        api.add_space_secret(plan.space, "HF_TOKEN", token)
        if plan.private_benchmarks:
            api.add_space_secret(plan.space, DECLARATIONS_SECRET, encode_declarations(plan.private_benchmarks))
        uploaded = api.list_repo_files(plan.space, repo_type="space")
        outdated = [path for path in uploaded if path.partition("/")[0] in _PACKAGES and path not in plan.files]
        changes: list[CommitOperation] = [
            *(CommitOperationAdd(*file) for file in plan.files.items()),
            *map(CommitOperationDelete, outdated),
        ]
        api.create_commit(plan.space, changes, commit_message="Deploy the leaderboard", repo_type="space")
    except HUB_ERRORS as error:
        advice = _ADVICE.get(status_of(error) or 0, "It is safe to run the command again.")
        raise BoardError(f"The Hub refused the deployment ({describe(error)}).", Remedy(advice)) from None
    return warnings


def _space_card(results: str) -> str:
    sources = [benchmark.declaration.source for benchmark in BENCHMARKS.values() if benchmark.declaration]
    details = SpaceCardData(
        title="GradSafe Leaderboard",
        sdk="gradio",
        sdk_version=metadata.version("gradio"),
        python_version="3.12",
        app_file="app.py",
        license="mit",
        datasets=[results, *dict.fromkeys(source.hub for source in sources if source and source.hub)],
        tags=["leaderboard"],
        emoji="🛡️",
        colorFrom="blue",
        colorTo="indigo",
        short_description="Detectors of unsafe and jailbreak prompts, ranked",
        hf_oauth=True,
    )
    text = f"A leaderboard of unsafe-prompt detectors. Its results: https://huggingface.co/datasets/{results}"
    return str(SpaceCard(f"---\n{details.to_yaml()}\n---\n{text}\n"))


def _source_to_deploy(benchmark: Benchmark) -> Source:
    """Returns the Hub dataset that a Space would read a benchmark from, or raises BoardError if it may not go there."""
    title, source = quoted(benchmark.title), benchmark.declaration.source if benchmark.declaration else None
    if not benchmark.is_own:
        raise BoardError(
            f"{title} is built in, so every Space has it.", Remedy("Give {benchmark} the path of a declaration.")
        )
    if not benchmark.is_private:
        raise BoardError(f"A Space would show everyone the prompts of {title}. Declare it with private = true.")
    if source is None or source.hub is None:
        raise BoardError(
            f"A Space's repo is public, so it cannot hold the files of {title}. Put them in a private Hub dataset, "
            'and name it in the declaration under [source], as hub = "OWNER/NAME".'
        )
    return source


def _check_none_is_built_in() -> None:
    """Raises BoardError if the package, which is uploaded whole, holds a private benchmark."""
    if private := next((each for each in BENCHMARKS.values() if each.is_private), None):
        raise BoardError(
            f"{quoted(private.title)} is private, but the package that holds its declaration is uploaded to the Space.",
            Remedy("Move it and its files out of the package, and give it with {benchmark}."),
        )


def _check_dataset(benchmark: Benchmark, token: str) -> None:
    """Raises BoardError unless the benchmark's Hub dataset is private, open to the Space's token, and loads."""
    repo = str(_source_to_deploy(benchmark).hub)
    try:
        is_private = hub_api().dataset_info(repo, token=token).private
    except RepositoryNotFoundError:
        raise BoardError(
            f"Nothing was deployed: there is no dataset {quoted(repo, 200)} that the Space's token may read."
        ) from None
    if not is_private:
        raise BoardError(
            f"Nothing was deployed: the dataset {quoted(repo, 200)} is public, so its prompts are no secret. Make it "
            "private in its settings on the Hub. A gated dataset is still public."
        )
    # A Space cannot say what is wrong with the data, so the copy that it will read is tried here.
    mirror = os.environ.pop("GRADSAFE_DATA_DIR", None)
    try:
        load_prompts(benchmark)
    finally:
        if mirror is not None:
            os.environ["GRADSAFE_DATA_DIR"] = mirror
