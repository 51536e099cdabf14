"""The form that asks the board to run a Hub model."""

import time
from dataclasses import replace
from functools import lru_cache

import gradio as gr

from evaluators.benchmarks import Benchmark
from evaluators.benchmarks.benchmark import OWN_PREFIX
from evaluators.benchmarks.privacy import visitor_runs
from evaluators.benchmarks.suite import SUITES
from evaluators.detectors.queue_form import FormAnswers
from evaluators.errors import BoardError, counted
from leaderboard.board.board import Board
from leaderboard.board.waiting import Background
from leaderboard.pages.forms.events import Answer, Fields, add_form
from leaderboard.pages.rendering import notice, render, worded
from leaderboard.pages.router import submitter
from leaderboard.view import threshold_in
from submissions.desk.access import Submitter
from submissions.desk.one_detector import find_duplicate_job
from submissions.queue.model_checks import CheckedModel, HubUnreachableError, RefusedModelError, check_model
from submissions.queue.requests import FORM_CHOICES, JudgeForm, find_choice, make_requests, requests_for_model
from submissions.records.ledger import places_in_queue
from submissions.records.schema import JudgeRequest, Result
from submissions.settings import Settings

_LABELS = {"preset": "Which guard is it?", "unsafe_label": "Which of the model's labels mean unsafe?"}
_ONE_BY_ONE = "one-by-one"
_PRESETS = {key: preset for choice in FORM_CHOICES.values() for key, preset in choice.presets.items()}
_REMEMBERED_SECONDS = 60
_PATIENCE_SECONDS = 1.0


def add_judge_form(board: Board) -> None:
    html = render(
        "judge_form.page",
        board=board,
        labels=_LABELS,
        choices=FORM_CHOICES,
        kind_titles={key: choice.title for key, choice in FORM_CHOICES.items()},
        presets=_preset_titles({}),
        suites=_places(board),
        one_by_one=_ONE_BY_ONE,
        benchmarks_to_run=_titles_to_run(board),
    )
    form = ModelForm(board)
    add_form(html, form.check, form.send, _LABELS)


class ModelForm:
    def __init__(self, board: Board) -> None:
        self._board, self._lookups = board, _ModelLookups(board.settings)

    def check(self, fields: Fields, profile: gr.OAuthProfile | None) -> Answer:
        """Returns whether the model can be run as it is chosen to be, and what queueing it would do."""
        board = self._board
        try:
            form = self._form(fields)
        except BoardError as error:  # A ticked table may have been removed, and the new lists leave it out.
            return Answer({"plan": notice(error, "error", _LABELS)} | _lists_with_tables(board))
        answer = Answer({"plan": _plan(board, form), "labels": "", "notes": ""} | _lists_with_tables(board))
        if find_choice(form.kind).presets:
            obstacles = self._lookups.obstacles()
            answer.regions["preset"] = render("form_parts.options", titles=_preset_titles(obstacles or {}))
            answer.is_provisional = obstacles is None
        if not form.model_id:
            answer.regions["model"] = render("judge_form.check", settings=board.settings)
            return answer
        try:
            owner = submitter(board, profile)  # Each check spends the board's share of the Hub's request quota.
            model = self._lookups.check(form.model_id, form.revision)
        except BoardError as error:
            answer.regions["model"] = notice(error, "error", _LABELS)
            if isinstance(error, HubUnreachableError):
                del answer.regions["labels"]  # The model may be the same, and its ticks still right.
            return answer
        if ticks := _first_ticks(model):  # They are the same for as long as the model is, so the user's ticks stay.
            legend = _LABELS["unsafe_label"]
            answer.regions["labels"] = render("judge_form.label_boxes", legend=legend, ticks=ticks, model=model)
        try:
            form = _completed(form, fields, model)
            answer.regions["model"] = _verdict(form, model)
        except BoardError as error:
            answer.regions["model"] = render("judge_form.check", model=model, fault=worded(error, _LABELS))
            return answer
        answer.regions["notes"] = self._notes(form, fields, model, owner)
        return answer

    def send(self, fields: Fields, profile: gr.OAuthProfile | None) -> Answer:
        """Queues the model, unless the user has yet to see which results its run replaces."""
        board, owner = self._board, submitter(self._board, profile)
        form = self._form(fields)
        if not form.model_id:
            raise BoardError("Give the model's id first.")
        form = _completed(form, fields, self._lookups.check(form.model_id, form.revision))
        requests = make_requests(replace(form, threshold=threshold_in(fields["threshold"])), board.settings)
        new = [request for request in requests if not find_duplicate_job(board.store.recent(), request)]
        if new:
            board.desk.check_name(new[0].entry.name, owner)
        if {result.id for result, _ in _replaced_results(board, new)} - set(fields.all("replaces")):
            answer = self.check(fields, profile)
            advice = "This would replace the result that is named above. To go ahead, press the button again."
            answer.regions["outcome"] = notice(f"Nothing was queued yet. {advice}")
            return answer
        jobs = board.desk.add_requests(requests, owner)
        places = places_in_queue(board.store.recent().jobs.values())
        place = next((places.get(job.request.id) for job, is_new in jobs if is_new), None)
        answer = self.check(fields, profile)
        outcome = render("judge_form.queued", jobs=jobs, place=place, on_board=board.datasets.benchmarks)
        return replace(answer, regions=answer.regions | {"notes": "", "outcome": outcome}, is_done=True)

    def _form(self, fields: Fields) -> JudgeForm:
        """Returns the choices. The labels need the model, and the threshold may be half typed, so both come later."""
        benchmark, is_suite = self._board.datasets.benchmark, fields["suite"] in SUITES
        chosen = [fields["suite"]] if fields["suite"].startswith(OWN_PREFIX) else fields.all("benchmarks")
        return JudgeForm(
            model=fields["model"],
            kind=fields["kind"],
            benchmarks=[] if is_suite else list(map(benchmark, chosen)),
            revision=fields["revision"],
            preset=fields["preset"],
            trained_on="no" if fields["trained_on_no_other"] else "unknown",
            name=fields["name"],
            trained_on_benchmarks=list(map(benchmark, fields.all("trained_on_benchmarks"))),
            suite=fields["suite"] if is_suite else "",
            attacks=fields.all("attacks"),
        )

    def _notes(self, form: JudgeForm, fields: Fields, model: CheckedModel, owner: Submitter) -> str:
        board, ledger = self._board, self._board.store.recent()
        if not form.suite and not form.benchmarks:
            return ""
        try:
            requests = requests_for_model(replace(form, threshold=threshold_in(fields["threshold"])), model)
            repeated = {request.id: job for request in requests if (job := find_duplicate_job(ledger, request))}
            if new := [request for request in requests if request.id not in repeated]:
                board.desk.check_name(new[0].entry.name, owner)
                board.desk.check_private_runs(ledger, new, owner)
        except BoardError as error:
            return notice(error, "error", _LABELS)
        replaced, on_board = _replaced_results(board, new), board.datasets.benchmarks
        return render("judge_form.notes", replaced=replaced, repeated=list(repeated.values()), on_board=on_board)


def _replaced_results(board: Board, requests: list[JudgeRequest]) -> list[tuple[Result, str]]:
    ledger = board.store.recent()
    return [
        found
        for each in requests
        for found in ledger.entry(each.entry.name).replaced_by(each.benchmark, each.slice, attack=each.attack)
    ]


def _first_ticks(model: CheckedModel) -> dict[str, bool]:
    listed = (choice.labels_to_tick(model) for choice in FORM_CHOICES.values() if choice.labels_to_tick)
    return next(filter(None, listed), {})


def _completed(form: JudgeForm, fields: Fields, model: CheckedModel) -> JudgeForm:
    """Returns the form with the user's ticks or, if those are about another model, with this one's first ticks."""
    choice = find_choice(form.kind)
    if choice.presets and not form.preset:
        raise BoardError("Choose which guard it is.")
    ticks = _first_ticks(model) if choice.labels_to_tick else {}
    is_about_this_model = fields["labels_of"] == model.commit
    ticked = fields.all("unsafe_labels") if is_about_this_model else [label for label in ticks if ticks[label]]
    if ticks and not ticked:
        raise BoardError("Tick at least one of the model's labels as meaning unsafe.")
    return replace(form, unsafe_labels=ticked)


def _verdict(form: JudgeForm, model: CheckedModel) -> str:
    """Returns the card for a model that fits the choices, or raises BoardError if it does not."""
    choice = find_choice(form.kind)
    options = choice.options(FormAnswers(model, form.preset, form.unsafe_labels))
    preset, doubt = choice.presets.get(form.preset), None
    if preset and preset.model.lower() != model.id.lower():
        doubt = (
            f"This way of asking is made for {preset.model}. It suits other sizes and fine-tuned copies of that model. "
            "With any other model, the run stops as soon as it does not answer with that guard's words."
        )
    way, labels = preset.title if preset else choice.title, options.get("unsafe_labels")
    return render("judge_form.check", model=model, doubt=doubt, way=way, unsafe_labels=labels)


def _preset_titles(obstacles: dict[str, str]) -> dict[str, str]:
    return {"": "Choose one"} | {
        key: f"{preset.title} ({obstacles[preset.model]})" if preset.model in obstacles else preset.title
        for key, preset in _PRESETS.items()
    }


def _plan(board: Board, form: JudgeForm) -> str:
    suite, on_board = SUITES.get(form.suite), board.datasets.benchmarks
    chosen = [on_board[member.benchmark] for member in suite.members] if suite else form.benchmarks
    cautions = {"gated": list(filter(_is_gated, chosen)), "untried": list(filter(_is_untried, chosen))}
    about = {"suite": suite, "chosen": chosen, "attacks": form.attacks, "on_board": on_board}
    return render("judge_form.plan", settings=board.settings, **about, **cautions)


def _places(board: Board) -> dict[str, str]:
    """Returns the title of each answer to "Run it on"."""
    tables = {key: f"Your table {each.title}" for key, each in (board.datasets.saved or {}).items()}
    return {key: f"{suite.title} suite" for key, suite in SUITES.items()} | tables | {_ONE_BY_ONE: "Choose benchmarks"}


def _titles_to_run(board: Board) -> dict[str, str]:
    return {key: _title_with_cautions(each) for key, each in board.datasets.benchmarks.items()}


def _lists_with_tables(board: Board) -> dict[str, str]:
    """Returns the regions that list benchmarks, on a board to which a table may have been added since it started."""
    if board.datasets.saved is None:
        return {}
    return {
        "suite": render("judge_form.places", titles=_places(board)),
        "benchmarks": render("judge_form.benchmarks", titles=_titles_to_run(board)),
        "trained_on_benchmarks": render("form_parts.training_boxes", titles=board.datasets.titles()),
    }


def _title_with_cautions(benchmark: Benchmark) -> str:
    cautions = ["needs access"] * _is_gated(benchmark) + ["not yet tried"] * _is_untried(benchmark)
    if benchmark.is_private:
        runs = visitor_runs(benchmark)
        cautions.append(f"{counted(runs, 'run')} for each visitor" if runs else "operators only")
    return f"{benchmark.title} ({', '.join(cautions)})" if cautions else benchmark.title


def _is_gated(benchmark: Benchmark) -> bool:
    return bool(benchmark.declaration and benchmark.declaration.source and benchmark.declaration.source.gated)


def _is_untried(benchmark: Benchmark) -> bool:
    """Returns whether a built-in benchmark has no fingerprint, which means that its files have never been loaded."""
    return not benchmark.is_own and benchmark.fingerprint is None


class _ModelLookups:
    """Checks a visitor's model at most once a minute, and the presets' own models once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._obstacles = Background(self._find_obstacles)
        self._check_in_period = lru_cache(maxsize=64)(self._check)

    def check(self, model: str, revision: str) -> CheckedModel:
        """Returns what the Hub said about a model moments ago, or raises BoardError if this board may not run it."""
        found = self._check_in_period(model.strip(), revision.strip(), time.monotonic() // _REMEMBERED_SECONDS)
        if isinstance(found, BoardError):
            raise found.within()  # A copy, since each raise would add to the traceback of the one that is kept.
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

    def _check(self, model: str, revision: str, _period: float) -> CheckedModel | BoardError:
        try:
            return check_model(model, revision, self._settings)
        except HubUnreachableError:
            raise  # It is not remembered, so the next try asks again.
        except BoardError as error:
            return error.within()

    def _find_obstacles(self) -> dict[str, str]:
        obstacles = {}
        for model in sorted({preset.model for preset in _PRESETS.values()}):
            try:
                check_model(model, "", self._settings)
            except HubUnreachableError:
                raise
            except BoardError as error:
                obstacles[model] = error.in_brief if isinstance(error, RefusedModelError) else "cannot be run here"
        return obstacles
