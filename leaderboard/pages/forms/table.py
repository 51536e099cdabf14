"""The form in which a user adds, replaces or removes a table of their own prompts, and queues detectors on it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import gradio as gr
from cachetools.func import ttl_cache

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.sources.hub_dataset import HUB_PREFIX, HubAddress, fetch_hub_table
from evaluators.errors import BoardError, counted, quoted
from evaluators.support.arrays import Flags
from leaderboard.analysis.table_notes import correction_notes
from leaderboard.board.board import Board
from leaderboard.pages.forms.events import Answer, Fields, add_form
from leaderboard.pages.forms.table_reading import COLUMN_LABELS, LABELS, TableReading, column_lists, parsed_upload
from leaderboard.pages.rendering import notice, render
from leaderboard.pages.router import html, submitter
from leaderboard.pages.uploaded_files import discard_uploads_about, note_what_upload_is_about, uploaded_file
from submissions.desk.access import Submitter
from submissions.desk.one_detector import find_duplicate_job, under_a_name_that_fits
from submissions.queue.requests import BASELINES, baseline_request
from submissions.records.schema import JudgeRequest
from submissions.stores.saved_tables import MAX_TABLE_NAME, SavedTables, name_for_file

_NEW_TABLE = {"": "A new table"}
_EXAMPLES_OF_A_LABEL = 2
_fetch_once = ttl_cache(maxsize=4, ttl=300)(fetch_hub_table)  # Every change to the form is checked.


def add_table_form(board: Board) -> None:
    """A board that keeps no tables gets no handler for this form at all."""
    if board.datasets.saved is None:
        html(render("table_form.closed"))
        return
    labels = {"labels": LABELS, "column_labels": COLUMN_LABELS}
    page = render("table_form.page", board=board, baselines=BASELINES, longest_name=MAX_TABLE_NAME, **labels)
    form = TableForm(board, board.datasets.saved)
    add_form(page, form.check, form.send, LABELS)


class TableForm:
    def __init__(self, board: Board, tables: SavedTables) -> None:
        self._board, self._tables = board, tables

    def check(self, fields: Fields, profile: gr.OAuthProfile | None) -> Answer:
        """Returns how the file is read, what it would change, and what would be queued."""
        titles = {key: each.title for key, each in self._tables.items()}
        answer = Answer(column_lists(None) | {"table": render("form_parts.options", titles=_NEW_TABLE | titles)})
        regions = answer.regions
        regions |= {"labels": "", "notes": "", "preview": render("table_form.empty"), "button": "Add the table"}
        name = titles.get(fields["table"])
        regions["removal"] = render("table_form.removal", name=name) if name else ""
        try:
            if reading := self._reading(fields):
                regions |= column_lists(reading)
                regions["labels"] = reading.label_fields()
            if reading or fields["table"]:
                prompts = self._prompts(fields, reading)
                regions["preview"] = self._preview(prompts, reading)
                requests, regions["notes"] = self._plan(fields, prompts)
                regions["button"] = self._button(prompts, requests)
                if self._takes_a_used_name(fields, prompts):
                    regions["notes"] = render("table_form.name_taken", table=prompts.benchmark)
        except BoardError as error:
            answer.unfolds = "reading" if LABELS.keys() & error.settings else ""
            regions["preview"] = notice(error, "warning" if answer.unfolds else "error", LABELS)
        return answer

    def send(self, fields: Fields, profile: gr.OAuthProfile | None) -> Answer:
        """Saves the table if it is new or changed, and queues the ticked detectors that have no result on it yet."""
        owner = submitter(self._board, profile)
        if fields["action"] == "remove":
            return self._remove(fields["table"], owner)
        reading = self._reading(fields)
        if reading is None and not fields["table"]:
            raise BoardError("Choose a file of prompts, or name a dataset, first.")
        prompts = self._prompts(fields, reading)
        with self._tables.one_at_a_time():
            return self._save_and_queue(fields, reading, prompts, owner)

    def _save_and_queue(
        self, fields: Fields, reading: TableReading | None, prompts: PromptSet, owner: Submitter
    ) -> Answer:
        self._benchmark(fields)  # Another tab may have removed the table meanwhile.
        if self._takes_a_used_name(fields, prompts):
            raise BoardError(f"Nothing was saved: another table is called {quoted(prompts.benchmark.title)}.")
        is_changed, shown = self._is_changed(prompts), fields["saved_version"]
        if is_changed and (reading is None or shown not in ("", self._tables.version(prompts.benchmark.key))):
            answer = self.check(fields, None)
            answer.regions["outcome"] = notice(
                "Nothing was saved: the table was changed elsewhere since your preview, which is now up to date. To go "
                "ahead, press the button again."
            )
            return answer
        requests, notes = self._plan(fields, prompts)
        if reading is not None:
            self._tables.save(prompts, reading.answers)
        try:
            queued = self._board.desk.add_requests(requests, owner)
        except BoardError as error:
            raise error.within("The table is saved, but nothing was queued.") from None
        answer = self.check(fields, None)
        outcome = render("table_form.saved", table=prompts.benchmark, is_changed=is_changed, queued=len(queued))
        return replace(answer, regions=answer.regions | {"notes": notes, "outcome": outcome}, is_done=True)

    def _remove(self, key: str, owner: Submitter) -> Answer:
        for job in list(self._board.store.read().jobs.values()):
            if job.is_open and job.request.benchmark == key and key in self._tables:
                with suppress(BoardError):  # It may have ended just now, or with another job of its order.
                    self._board.desk.cancel(job.request.id, owner)
        if table := self._tables.get(key):
            self._tables.remove(key)
            self._board.datasets.forget(key)
            discard_uploads_about(table)
            parsed_upload.cache_clear()
        answer = self.check(Fields({}), None)
        answer.regions["outcome"] = notice("The table is removed from this board.", "success")
        return replace(answer, is_done=True, empties="table")

    def _reading(self, fields: Fields) -> TableReading | None:
        if not (fields["file"] or fields["dataset"].strip()):
            return None
        file, earlier = uploaded_file(fields["file"]) if fields["file"] else _hub_table(fields)[1], {}
        with suppress(BoardError):  # A name that is not valid is told of once the file has been read.
            benchmark = self._benchmark(fields)
            note_what_upload_is_about(file, benchmark)
            earlier = self._tables.answers(benchmark.key)
        return TableReading(file, fields, earlier)

    def _prompts(self, fields: Fields, reading: TableReading | None) -> PromptSet:
        """Returns the prompts in the chosen file or, without one, those of the chosen table."""
        benchmark = self._benchmark(fields)
        if self._board.datasets.benchmarks.get(benchmark.key, benchmark).source != benchmark.source:
            raise BoardError(f"This board was started with a file called {quoted(benchmark.title)}. Use another name.")
        if reading is None:
            return self._board.datasets.prompts(benchmark.key)
        return reading.prompts(replace(benchmark, version="" if fields["file"] else _hub_table(fields)[0].revision))

    def _benchmark(self, fields: Fields) -> Benchmark:
        if not fields["table"]:
            name = "-".join(fields["table_name"].lower().split()) or name_for_file(_source_name(fields))
            return self._tables.benchmark_called(name)
        if fields["table"] not in self._tables:
            raise BoardError(f"This board no longer has the table {quoted(fields['table'])}. Choose another.")
        return self._tables[fields["table"]]

    def _saved(self, prompts: PromptSet) -> PromptSet | None:
        """Returns the saved table of the same name. One that can no longer be read counts as none."""
        try:
            return self._board.datasets.prompts(prompts.benchmark.key)
        except BoardError:
            return None

    def _is_changed(self, prompts: PromptSet) -> bool:
        saved = self._saved(prompts)
        return saved is None or _content(saved) != _content(prompts)

    def _takes_a_used_name(self, fields: Fields, prompts: PromptSet) -> bool:
        return not fields["table"] and prompts.benchmark.key in self._tables and self._is_changed(prompts)

    def _preview(self, prompts: PromptSet, reading: TableReading | None) -> str:
        saved, key = self._saved(prompts), prompts.benchmark.key
        current = (entry.current(key) for entry in self._board.store.recent().entries.values() if not entry.hidden)
        return render(
            "table_form.preview",
            prompts=prompts,
            reading=reading,
            saved_version=self._tables.version(key),
            examples={"unsafe": _first_texts(prompts, prompts.labels), "safe": _first_texts(prompts, ~prompts.labels)},
            is_saved=not self._is_changed(prompts),
            changes=_changes(saved, prompts) if saved else {},
            notes=correction_notes(self._board, filter(None, current), prompts),
        )

    def _plan(self, fields: Fields, prompts: PromptSet) -> tuple[list[JudgeRequest], str]:
        """Returns the requests to queue, and notices about the ticked detectors that are left out."""
        ledger, requests, left_out = self._board.store.recent(), [], dict[str, list[str]]()
        for key in dict.fromkeys(fields.all("baselines")):
            try:
                request = under_a_name_that_fits(ledger, baseline_request(key, prompts))
                self._board.desk.check_name(request.entry.name)
            except BoardError as error:
                left_out.setdefault(error.with_controls({}), []).append(key)
                continue
            # The latest result is the one that is scored again, even if an earlier one was made on these labels.
            result = ledger.entry(request.entry.name).current(request.benchmark)
            if result and (result.fingerprint, result.digest) == (prompts.fingerprint, prompts.digest):
                left_out.setdefault("The result on these prompts and labels is already there.", []).append(key)
            elif find_duplicate_job(ledger, request):
                left_out.setdefault("The run is already in the queue.", []).append(key)
            else:
                requests.append(request)
        return requests, render("table_form.not_queued", left_out=left_out, baselines=BASELINES)

    def _button(self, prompts: PromptSet, requests: list[JudgeRequest]) -> str:
        detectors = counted(len(requests), "detector")
        if not self._is_changed(prompts):
            return f"Queue {detectors}" if requests else "Queue the ticked detectors"
        verb = "Replace" if prompts.benchmark.key in self._tables else "Add"
        return f"{verb} the table" + f" and queue {detectors}" * bool(requests)


def _hub_table(fields: Fields) -> tuple[HubAddress, Path]:
    """The field takes a dataset's name alone, or the address of its page, too."""
    name = fields["dataset"].strip().removeprefix("https://huggingface.co/datasets/").removeprefix(HUB_PREFIX)
    return _fetch_once(HubAddress.parse(HUB_PREFIX + name, fields["config"].strip(), fields["split"].strip()))


def _source_name(fields: Fields) -> str:
    if fields["file"]:
        return uploaded_file(fields["file"]).name
    address, _ = _hub_table(fields)
    return "-".join([address.repo.partition("/")[2], *address.parts]).replace(".", "-")


def _first_texts(prompts: PromptSet, chosen: Flags) -> list[str]:
    return list(islice(compress(prompts.texts, chosen), _EXAMPLES_OF_A_LABEL))


def _content(prompts: PromptSet) -> tuple[object, ...]:
    every_row = prompts.with_unlabelled or prompts
    return prompts.benchmark.version, prompts.fingerprint, every_row.ids, every_row.texts, every_row.columns


def _changes(old: PromptSet, new: PromptSet) -> dict[str, int]:
    """Returns how many rows a new version of a table changes, for each kind of change that it has."""
    by_text = not (old.has_own_ids and new.has_own_ids)  # Row numbers move when a row is added or deleted.

    def by_row(prompts: PromptSet, values: Iterable[object]) -> dict[str, object]:
        return dict(zip(prompts.texts if by_text else prompts.ids, values, strict=True))

    old_labels, new_labels = (by_row(each, each.labels.tolist()) for each in (old, new))
    old_texts, new_texts = (
        by_row(rows, rows.texts) for rows in (old.with_unlabelled or old, new.with_unlabelled or new)
    )
    counts = {
        "Labels corrected": sum(new_labels.get(each, label) != label for each, label in old_labels.items()),
        "Labels added": len(new_labels.keys() - old_labels.keys()),
        "Labels removed": len((old_labels.keys() & new_texts.keys()) - new_labels.keys()),
        "Prompts reworded": sum(new_texts.get(each, text) != text for each, text in old_texts.items()),
        "Rows added": len(new_texts.keys() - old_texts.keys()),
        "Rows removed": len(old_texts.keys() - new_texts.keys()),
    }
    return {change: count for change, count in counts.items() if count}
