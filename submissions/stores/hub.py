"""A store in a Hub dataset repo. Each commit is made on top of the head that it was checked against."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete
from huggingface_hub.errors import RepositoryNotFoundError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_random_exponential

from submissions.stores import layout
from submissions.stores.backoff import BackingOffError, Backoff
from submissions.stores.hub_client import (
    HUB_ERRORS,
    asked_pause,
    describe,
    hub_api,
    is_own_token_refused,
    is_passing,
    single_attempts,
    status_of,
)
from submissions.stores.hub_commits import Commit, plan_commit
from submissions.stores.hub_head import Head, HeadReader
from submissions.stores.store import Store, StoreError, StoreUnavailableError, Write

QUICK_READ_SECONDS = 4.0
INDEX_COMMITS_PER_WRITE = 10
"""A large index that was lost is made again over several writes, so that it does not use up the quota of commits."""
_BACKOFF = wait_random_exponential(multiplier=0.25, max=5)
_QUOTA_SECONDS = 310  # The Hub counts requests over five minutes.
_TOKEN_REFUSED = "The board's Hugging Face token has expired or was revoked, and its operator must replace HF_TOKEN."

log = logging.getLogger(__name__)


@dataclass
class _Progress:
    is_unanswered: bool = False
    """Whether a commit may have landed though it failed."""
    index_commits: int = 0


class HubStore(Store):
    """Keeps records in a Hub dataset repo, and tries a failed request again for `patience_seconds`.

    The first write creates the repo, which is private unless `creates_public` is true.
    """

    outlives_a_space = True
    refresh_seconds = 10.0
    _refresh_wait_seconds = 0.5

    def __init__(self, repo: str, *, patience_seconds: float = 60, creates_public: bool = False) -> None:
        super().__init__()
        self.repo, self._creates_public = repo, creates_public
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

    @property
    def write_trouble(self) -> str | None:
        return _TOKEN_REFUSED if is_own_token_refused() else None

    def _read_records(self) -> None:
        with self._reporting_failure(), single_attempts():
            self._retrying(self._patience / 12)(self._read_head)

    def _read_file(self, path: str, patiently: bool) -> bytes:
        with self._reporting_failure():
            if patiently:
                return self._retrying(self._patience)(self._reader.fetch, path, "main")
            with self._file_backoff.guard(), single_attempts(within=QUICK_READ_SECONDS):
                return self._reader.fetch(path, "main")

    def _commit(self, write: Write) -> None:
        progress = _Progress()
        with self._writing:
            try:
                with self._write_backoff.guard(), single_attempts():
                    while not self._retrying(self._patience)(self._commit_next, write, progress):
                        pass
            except HUB_ERRORS as error:
                stored = sum(layout.path_of(record) in self._head.records for record in write.records)
                if not stored or stored < len(write.records):
                    raise self._failure("written", error, _outcome(error, progress, stored)) from None
                log.warning("%s", self._failure("written", error, "The next write will finish its index and table."))

    def _commit_next(self, write: Write, progress: _Progress) -> bool:
        """Makes the next commit that the write needs, and returns whether that was all."""
        with self._reading:
            head = self._head = self._reader.with_table(self._read_head_or_create())
            ledger = self._ledger
        additions = write.additions(ledger, head.records)  # Without any that landed though the answer was lost.
        commit = plan_commit(head, ledger, additions, self._table if write.updates_table else None)
        if commit is None:
            return True
        try:
            sha = self._send(commit, head.sha)
        except HUB_ERRORS as error:
            progress.is_unanswered |= (status_of(error) or 500) >= 500
            raise
        with self._reading:
            if self._head.sha == head.sha:  # Otherwise, a refresh has already seen this commit.
                self._head = commit.outcome(head, sha)
                self._adopt(self._head.records)
        for path in commit.files:
            write.predictions.pop(path, None)
        progress.index_commits += commit.remains == "index"
        return not commit.remains or (bool(write.records) and progress.index_commits > INDEX_COMMITS_PER_WRITE)

    def _send(self, commit: Commit, parent: str) -> str:
        operations: list[CommitOperation] = [
            *(CommitOperationAdd(path, content) for path, content in commit.files.items()),
            *map(CommitOperationDelete, commit.deleted),
        ]
        return self._api.create_commit(
            self.repo, operations, commit_message="Add records", repo_type="dataset", parent_commit=parent
        ).oid

    def _read_head_or_create(self) -> Head:
        try:
            return self._read_head()
        except RepositoryNotFoundError:
            self._api.create_repo(self.repo, repo_type="dataset", private=not self._creates_public, exist_ok=True)
            return self._read_head()

    def _read_head(self) -> Head:
        with self._reading:
            with self._head_backoff.guard():
                self._head = self._reader.read(self._head)
            self._adopt(self._head.records)
            return self._head

    def _retrying(self, seconds: float) -> Retrying:
        """Gives up after `seconds` in vain. A long read that has got further may also wait for a new quota."""
        kept, deadline = self._reader.kept_count, time.monotonic() + seconds

        def gives_up(state: RetryCallState) -> bool:
            nonlocal kept, deadline
            if self._reader.kept_count > kept:
                kept = self._reader.kept_count
                deadline = time.monotonic() + min(state.upcoming_sleep, _QUOTA_SECONDS) + seconds
            return time.monotonic() + state.upcoming_sleep >= deadline

        return Retrying(retry=retry_if_exception(is_passing), wait=_pause, stop=gives_up, reraise=True)

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except RepositoryNotFoundError:
            unseen = f"The Hub repo {self.repo} does not exist yet, or the board's token cannot see it."
            raise StoreError(self.write_trouble or unseen) from None
        except HUB_ERRORS as error:
            raise self._failure("read", error) from None

    def _failure(self, action: str, error: Exception, outcome: str = "") -> StoreError:
        if self.write_trouble and status_of(error) == 401:
            return StoreError(f"{self.write_trouble} {outcome}".strip())
        kind = StoreUnavailableError if is_passing(error) else StoreError
        return kind(f"The Hub repo {self.repo} cannot be {action} ({describe(error)}). {outcome}".strip())


def _outcome(error: Exception, progress: _Progress, stored: int) -> str:
    """Returns what to tell someone whose write failed after this many of its records were stored."""
    if stored:
        return "Only a part of this was stored. Sending it again is safe: nothing is doubled."
    if progress.is_unanswered:
        return "It is not known whether this was stored. Sending it again is safe: nothing is doubled."
    if status_of(error) in (401, 403):
        return "Nothing was stored. The board needs a token that may write to that repo (HF_TOKEN)."
    return "Nothing was stored. Try again later."


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, BackingOffError):
        return _BACKOFF(state) + error.seconds_left
    return _BACKOFF(state) + (asked_pause(error) if error else 0)
