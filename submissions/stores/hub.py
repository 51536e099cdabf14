"""A store in a Hub dataset repo. Each write is one commit on top of the head that it was checked against."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete
from huggingface_hub.errors import RepositoryNotFoundError
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_before_delay, wait_random_exponential

from submissions.hub_client import (
    HUB_ERRORS,
    asked_pause,
    describe,
    fetch,
    hub_api,
    is_passing,
    single_attempts,
    status_of,
)
from submissions.stores import index, layout
from submissions.stores.backoff import BackingOffError, Backoff
from submissions.stores.hub_head import Head, HeadReader
from submissions.stores.layout import Files
from submissions.stores.results_table import encode_card
from submissions.stores.store import Change, Store, StoreError, StoreUnavailableError

_BACKOFF = wait_random_exponential(multiplier=0.25, max=5)
QUICK_READ_SECONDS = 4.0


class HubStore(Store):
    """Keeps records in a Hub dataset repo, and tries a failed request again for `patience_seconds`."""

    outlives_a_space = True
    refresh_seconds = 10.0
    _refresh_wait_seconds = 0.5

    def __init__(self, repo: str, *, patience_seconds: float = 60) -> None:
        super().__init__()
        self.repo = repo
        self._api = hub_api()
        self._patience = patience_seconds
        self._reader = HeadReader(self._api, repo)
        self._head = Head()
        self._writing = threading.Lock()  # This process's own writers would only waste the Hub's quota by racing.
        # The Hub has separate quotas for files, for other requests and for commits, so each backs off by itself.
        self._file_backoff = Backoff(2, 16)
        self._head_backoff = Backoff(patience_seconds / 60, patience_seconds / 60)
        # The writes that were waiting behind one that gave up are refused with it, and do not each wait in turn.
        self._write_backoff = Backoff(patience_seconds / 12, patience_seconds / 12, obeys_rate_limits=False)

    def _read_records(self) -> None:
        with self._reporting_failure(), single_attempts():
            self._retrying(self._patience / 12)(self._read_head)

    def _read_file(self, path: str, patiently: bool) -> bytes:
        with self._reporting_failure():
            if patiently:
                return self._retrying(self._patience)(self._fetch, path, "main")
            with self._file_backoff.guard(), single_attempts(within=QUICK_READ_SECONDS):
                try:
                    return self._fetch(path, "main")
                except HUB_ERRORS as error:
                    if not is_passing(error) or status_of(error) == 429 or asked_pause(error):
                        raise
                return self._fetch(path, "main")  # One dropped connection is not yet an outage.

    def _commit(self, prepare: Callable[[Files], Change | None]) -> None:
        unanswered = False

        def attempt() -> None:
            nonlocal unanswered
            head = self._read_head_or_create()
            change = prepare(head.records)  # None if an earlier attempt landed though its answer was lost.
            if change is None or (not change.records and head.top_level & {index.FOLDER, index.FORMAT_1_INDEX}):
                return
            operations = self._operations(head, change)
            try:
                commit = self._api.create_commit(
                    self.repo,
                    operations,
                    commit_message="Add records",
                    repo_type="dataset",
                    parent_commit=head.sha,
                )
            except HUB_ERRORS as error:
                unanswered |= (status_of(error) or 500) >= 500
                raise
            with self._reading:
                self._head = head.after_writing(commit.oid, change.records, change.summaries)

        with self._writing:
            try:
                with self._write_backoff.guard(), single_attempts():
                    self._retrying(self._patience)(attempt)
            except (*HUB_ERRORS, FileNotFoundError) as error:
                if unanswered:
                    outcome = "It is not known whether this was stored. Sending it again is safe: nothing is doubled."
                elif status_of(error) in (401, 403):
                    outcome = "Nothing was stored. The board needs a token that may write to that repo (HF_TOKEN)."
                else:
                    outcome = "Nothing was stored. Try again later."
                raise self._failure("written", error, outcome) from None
            with self._reading:
                self._adopt(self._head.records)

    def _operations(self, head: Head, change: Change) -> list[CommitOperation]:
        """Returns what to commit. Of the index, that is only the parts that differ from those in the repo."""
        summaries = {path: content for path, content in change.summaries.items() if not head.holds(path, content)}
        files = change.predictions | change.records | summaries
        has_old_index = index.FORMAT_1_INDEX in head.top_level
        if has_old_index or index.FOLDER not in head.top_level:
            card = self._fetch(layout.CARD, head.sha) if layout.CARD in head.top_level else None
            files[layout.CARD] = encode_card(card)
        additions = [CommitOperationAdd(path, content) for path, content in files.items()]
        return [*additions, *([CommitOperationDelete(index.FORMAT_1_INDEX)] if has_old_index else [])]

    def _read_head_or_create(self) -> Head:
        try:
            return self._read_head()
        except RepositoryNotFoundError:
            self._api.create_repo(self.repo, repo_type="dataset", exist_ok=True)
            return self._read_head()

    def _read_head(self) -> Head:
        with self._reading:
            with self._head_backoff.guard():
                self._head = self._reader.read(self._head)
            self._adopt(self._head.records)
            return self._head

    def _fetch(self, path: str, revision: str) -> bytes:
        return fetch(self.repo, path, revision=revision, repo_type="dataset")

    def _retrying(self, seconds: float) -> Retrying:
        return Retrying(
            retry=retry_if_exception(is_passing), wait=_pause, stop=stop_before_delay(seconds), reraise=True
        )

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except RepositoryNotFoundError:
            raise StoreError(
                f"The Hub repo {self.repo} does not exist yet, or the board's token cannot see it."
            ) from None
        except HUB_ERRORS as error:
            raise self._failure("read", error) from None

    def _failure(self, action: str, error: Exception, outcome: str = "") -> StoreError:
        kind = StoreUnavailableError if is_passing(error) else StoreError
        return kind(f"The Hub repo {self.repo} cannot be {action} ({describe(error)}). {outcome}".strip())


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, BackingOffError):
        return _BACKOFF(state) + error.seconds_left
    return _BACKOFF(state) + (asked_pause(error) if error else 0)
