"""The command that runs a detector."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from evaluators.benchmarks import join_prompts, load_training_prompts
from evaluators.benchmarks.attacks import ATTACKS, PLAIN
from evaluators.benchmarks.benchmark import OPEN_MIX, TableOptions
from evaluators.benchmarks.loading import drift_warning
from evaluators.benchmarks.suite import SUITES
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.spec import KINDS
from evaluators.errors import BoardError
from evaluators.execution.latency import TIMED_REQUESTS
from leaderboard.cli.common import (
    BENCHMARK_HELP,
    DescriptionOption,
    LicenceOption,
    LinkOption,
    ParametersOption,
    ProgressBar,
    SchedulerOption,
    ThresholdOption,
    TrainedOnBenchmarkOption,
    TrainedOnOption,
    find_given,
    note,
    open_board_with,
    print_evaluation,
    print_json,
    warn,
    write_output,
)
from leaderboard.cli.detector_flags import with_detector_flags
from leaderboard.cli.run_plan import (
    EVERY_ATTACK,
    attacks_to_run,
    benchmarks_to_run,
    check_trained_on,
    load_selections,
    output_files,
    training_benchmark_keys,
    under_each_attack,
)
from leaderboard.formatting import latency_text
from submissions.records.figures import flat_figures
from submissions.records.files import predictions_csv
from submissions.records.schema import EntryDetails, parse_parameters, validated
from submissions.running import Measurement, measure_detector_on_each
from submissions.scoring.evaluation import check_storable
from submissions.stores.saved_tables import find_benchmark_or_table, kept_weights

_OUT_HELP = "Write the score file here, replacing any that exists. With several benchmarks or attacks, name a folder."
_TRAIN_HELP = (
    f"Train on {OPEN_MIX.key}, a benchmark or a labelled table. Repeatable: the sets are joined. The default is "
    f"{OPEN_MIX.key}, which allows commercial use, or the train split that your own declaration has."
)
_ATTACK_HELP = (
    f"Run on the prompts as this attack rewrites them: {', '.join(ATTACKS)}. Repeatable. "
    f"'{PLAIN}' is the plain prompts, and '{EVERY_ATTACK}' is those and every attack."
)


def _option(help_text: str, *names: str) -> Any:
    return typer.Option(*names, help=help_text, show_default=False)


@with_detector_flags
def run(
    kind: Annotated[str, typer.Argument(help=", ".join(KINDS), show_default=False)],
    benchmarks: Annotated[list[str] | None, _option(f"{BENCHMARK_HELP} Repeatable.", "--benchmark", "-b")] = None,
    suite: Annotated[str | None, _option(f"Run every member of a suite, in place of -b: {', '.join(SUITES)}.")] = None,
    slice_key: Annotated[str, _option("Only this slice of each benchmark.", "--slice")] = "",
    attack: Annotated[list[str] | None, _option(_ATTACK_HELP)] = None,
    table_options: TableOptions = TableOptions(),
    ids: Annotated[str | None, _option("Only these prompts of one benchmark, as 1,2,3.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many prompts of each benchmark.")] = None,
    out: Annotated[Path | None, _option(_OUT_HELP)] = None,
    name: Annotated[str | None, _option("Store each result under this name.")] = None,
    threshold: ThresholdOption = None,
    trained_on: TrainedOnOption = "unknown",
    trained_on_benchmark: TrainedOnBenchmarkOption = None,
    parameters: ParametersOption = None,
    licence: LicenceOption = "",
    link: LinkOption = "",
    description: DescriptionOption = "",
    train: Annotated[list[str] | None, _option(_TRAIN_HELP)] = None,
    learning_curve: Annotated[str | None, _option("Also fit on these shares of the training data: 0.1,0.5,1.")] = None,
    scheduler: SchedulerOption = None,
    fresh: Annotated[bool, _option("Redo what earlier runs finished, and any shipped training.", "--fresh")] = False,
    latency: Annotated[bool, _option(f"Also time {TIMED_REQUESTS} requests, one at a time.", "--latency")] = False,
    as_json: Annotated[bool, _option("Print one JSON object or, with several benchmarks, a list.", "--json")] = False,
    **detector_options: Any,
) -> None:
    """Run a detector on benchmarks or a suite. A run that was stopped resumes. With --name, the results are stored."""
    spec = DetectorSpec(kind=kind, **detector_options)
    fractions = _parse_fractions(learning_curve)
    slice_of = benchmarks_to_run(benchmarks or (), suite, slice_key)
    board, keys = open_board_with(slice_of, table_options, train or ())
    attacks = attacks_to_run(attack or ())
    has_several = suite is not None or len(keys) > 1 or len(attacks) > 1
    selections = load_selections(
        board, {find_benchmark_or_table(given, table_options).key: key for given, key in slice_of.items()}, ids, limit
    )
    trained_on_keys = training_benchmark_keys(board, trained_on_benchmark or (), table_options)
    check_trained_on(trained_on, trained_on_keys, selections)
    selections = under_each_attack(selections, attacks)
    to_train_on = [find_given(given, table_options) for given in dict.fromkeys(train or ())]
    own_tables = spec.own_tables()
    also_read = [*to_train_on, *(table.benchmark for table in own_tables)]
    files = output_files(out, selections, also_read, in_folder=has_several)
    parts = list(map(load_training_prompts, to_train_on))
    training = join_prompts(parts) if parts else None
    warn(text for table in own_tables for text in table.warnings)
    warn(f"{part.title}: {text}" for part in parts if part.benchmark.key not in keys for text in part.warnings)
    facts = {"parameters": parse_parameters(parameters), "licence": licence, "trained_on_benchmarks": trained_on_keys}
    entry = None
    if name is not None:
        if any(selection.options for selection in selections):
            raise BoardError("Only a run over every prompt is stored. Leave out --name, or --ids and --limit.")
        for selection in selections:
            check_storable(selection.prompts)
        entry = validated(EntryDetails, name=name, trained_on=trained_on, link=link, description=description, **facts)
        board.store.read()  # A store that cannot be reached should say so now, not after the run.
        board.desk.check_run(entry.name, spec, [selection.prompts for selection in selections], training)

    reports = []
    with ProgressBar(spec.title, can_resume=spec.can_resume) as progress:
        measurements = measure_detector_on_each(
            spec,
            [selection.prompts for selection in selections],
            threshold=threshold,
            progress=progress,
            scheduler=scheduler,
            training=training,
            learning_curve=fractions,
            fresh=fresh,
            latency=latency,
            keep_weights=entry and kept_weights(board.settings),  # Only a stored result can be exported.
        )
        for measured, selection, file in zip(measurements, selections, files, strict=True):
            progress.make_room()
            measurement = _as_partial_run(measured, selection.options) if selection.options else measured
            if file is not None:
                write_output(_scores_csv(measurement, threshold), file, selection.prompts.benchmark.own_files)
            reports.append(_json_report(measurement, selection.slice, has_several))
            if not as_json:
                _print_report(spec, measurement, after_another=len(reports) > 1)
            elif has_several:
                warn(f"{measurement.evaluation.prompts.title}: {text}" for text in measurement.evaluation.warnings)
            else:
                warn(measurement.evaluation.warnings)
                print_json(reports[0])
            if entry is not None:
                board.corrections.scored_texts.remember(selection.prompts)
                board.desk.add_result(measurement.as_result(entry), measurement.predictions)
                note(f"Stored {f'{selection.prompts.title} ' if has_several else ''}as {entry.name}.")
    if as_json and has_several:
        print_json(reports)
    if isinstance(spec, ModelSpec) and spec.dtype is None and scheduler is None:
        _suggest_bfloat16(measurement.provenance)


def _suggest_bfloat16(provenance: Provenance) -> None:
    from evaluators.detectors.models.products import has_native_products

    if str(provenance.device).startswith("cpu") and has_native_products():
        note("On this processor, --dtype bfloat16 may be twice as fast. It changes scores a little.")


def _parse_fractions(text: str | None) -> list[float]:
    try:
        return [] if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise BoardError("--learning-curve takes fractions with commas between them, such as 0.1,0.5,1.") from None


def _as_partial_run(measurement: Measurement, options: str) -> Measurement:
    """Returns the measurement with the options that picked its prompts at the end of its command."""
    evaluation, provenance = measurement.evaluation, measurement.provenance
    drift = drift_warning(evaluation.prompts)  # A part has another fingerprint, which is no sign of altered data.
    return replace(
        measurement,
        evaluation=replace(evaluation, warnings=tuple(text for text in evaluation.warnings if text != drift)),
        provenance=provenance.model_copy(update={"command": f"{provenance.command} {options}"}),
    )


def _scores_csv(measurement: Measurement, given_threshold: float | None) -> str:
    used = measurement.evaluation.decision.threshold
    verdicts = measurement.predictions.verdicts if given_threshold is None or used is None else None
    return predictions_csv(
        replace(measurement.predictions, verdicts=verdicts, threshold=used), measurement.evaluation.prompts.texts
    )


def _json_report(measurement: Measurement, slice_key: str, has_several: bool) -> dict[str, object]:
    evaluation = measurement.evaluation
    return {
        "benchmark": evaluation.prompts.benchmark.key,
        **({"slice": slice_key} if slice_key or has_several else {}),
        **({"attack": evaluation.prompts.attack} if evaluation.prompts.attack else {}),
        **flat_figures(evaluation.metrics, evaluation.decision.threshold),
        "latency": measurement.latency and measurement.latency.model_dump(),
        "provenance": measurement.provenance.model_dump(),
    }


def _print_report(spec: DetectorSpec, measurement: Measurement, after_another: bool) -> None:
    if after_another:
        print(flush=True)
    print_evaluation(measurement.evaluation, as_json=False)
    for title, value in _run_lines(spec, measurement):
        print(f"{title:<20}{value}", flush=True)


def _run_lines(spec: DetectorSpec, measurement: Measurement) -> Iterator[tuple[str, str]]:
    provenance = measurement.provenance
    findings: dict[str, Any] = provenance.findings
    yield from spec.summary_lines(findings)
    for point in findings.get("learning_curve", ()):
        auprc = "–" if point["auprc"] is None else f"{point['auprc']:.3f}"
        yield f"Trained on {point['fraction'] * 100:g}%", f"AUPRC {auprc} from {point['training_prompts']:,} prompts"
    if provenance.prompts_per_second:
        yield "Prompts a second", f"{provenance.prompts_per_second:,g} on {provenance.device}"
    if measurement.latency:
        yield "Latency", latency_text(measurement.latency)
    yield "Truncated", f"{provenance.truncated:,}"
    yield "To repeat", str(provenance.command)
