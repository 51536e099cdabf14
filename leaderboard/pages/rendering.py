"""HTML from templates. Every value is escaped, since Gradio shows this HTML as it is."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evaluators.benchmarks.attacks import ATTACKS
from evaluators.benchmarks.suite import SUITES
from evaluators.errors import BoardError, counted
from evaluators.metrics.confusion import wilson_interval
from evaluators.tables.table import MAX_FILE_BYTES
from leaderboard import formatting
from submissions.records.schema import MAX_DESCRIPTION, MAX_LINK, MAX_NAME

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    # As text, an error would word its remedy with a command's flags.
    finalize=lambda value: value.with_controls({}) if isinstance(value, BoardError) else value,
)
_TEMPLATES.filters.update(
    figure=formatting.figure,
    interval=formatting.interval,
    percent=formatting.percent,
    percent_interval=formatting.percent_interval,
    threshold=formatting.threshold_text,
    score=formatting.score_text,
    p_value=formatting.p_value_text,
    change=formatting.change_text,
    points=formatting.points,
    kept=formatting.kept_text,
    source=lambda source: formatting.SOURCE_TITLES[source].lower(),
    thousands="{:,}".format,
    counted=counted,
    size=formatting.size_text,
    latency=formatting.latency_text,
    fact=formatting.fact_text,
    moment=lambda time: f"{time:%Y-%m-%d %H:%M} UTC",
)
_TEMPLATES.tests.update(ranking_lower=formatting.ranks_visibly_lower)
_TEMPLATES.globals.update(
    suites=SUITES,
    first_suite=next(iter(SUITES)),
    attack_titles={key: attack.title for key, attack in ATTACKS.items()},
    kinds=formatting.KIND_TITLES,
    sources=formatting.SOURCE_TITLES,
    headline=formatting.headline_figures,
    ties_note=formatting.TIES_NOTE,
    wilson=wilson_interval,
    longest={"name": MAX_NAME, "link": MAX_LINK, "description": MAX_DESCRIPTION, "file": MAX_FILE_BYTES},
)


def render(template: str, **values: object) -> str:
    """Returns the HTML of a file in `templates/` or, given `FILE.MACRO`, of one of its macros."""
    name, _, macro = template.partition(".")
    file = _TEMPLATES.get_template(f"{name}.html")
    if not macro:
        return file.render(values)
    part = getattr(file.make_module(values), macro)
    return str(part(**{key: value for key, value in values.items() if key in part.arguments}))


def notice(message: str | BoardError, tone: str = "warning", labels: Mapping[str, str] = {}) -> str:
    """Returns a message as a coloured box. The tone is `info`, `success`, `warning` or `error`."""
    text = worded(message, labels) if isinstance(message, BoardError) else message
    return render("notice", message=text, tone=tone, refresh=False)


def worded(error: BoardError, labels: Mapping[str, str]) -> str:
    """Returns an error for a page whose controls have these labels, by setting."""
    return error.with_controls({setting: f"“{label}”" for setting, label in labels.items()})
