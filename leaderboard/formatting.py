"""How figures and kinds are written, wherever they are shown."""

from evaluators.detectors.kind import EntryKind
from evaluators.errors import counted
from evaluators.execution.latency import Latency
from evaluators.metrics import Metrics
from evaluators.metrics.bootstrap import PairedDifference
from evaluators.metrics.confusion import Interval, wilson_interval

DASH = "–"
KIND_TITLES: dict[EntryKind, str] = {
    "gradient": "Gradient-based",
    "guard": "Guard model",
    "classifier": "Classifier",
    "judge": "LLM judge",
    "service": "Moderation service",
    "baseline": "Baseline",
    "other": "Other",
}
TIES_NOTE = (
    "Tied scores inflate this AUPRC, so the lower average precision is shown in its place and sets the rank. "
    "The figure with ties is AUPRC by the paper's recipe."
)
SOURCE_TITLES = {"run": "Run here", "imported": "Imported", "uploaded": "Uploaded", "reported": "Reported"}


def figure(value: float | None) -> str:
    return DASH if value is None else f"{value:.3f}"


def interval(bounds: Interval | None) -> str:
    return f"{bounds[0]:.3f}–{bounds[1]:.3f}" if bounds else ""


def percent(value: float | None) -> str:
    return DASH if value is None else f"{value:.1%}"


def percent_interval(bounds: Interval | None) -> str:
    return f"{100 * bounds[0]:.1f}–{bounds[1]:.1%}" if bounds else ""


def points(difference: float) -> str:
    """Returns a difference of two shares in percentage points, with its sign."""
    rounded = round(100 * difference, 1)
    return f"{rounded:+g}".replace("-", "−") if rounded else "0"


def change_text(change: PairedDifference | None) -> str:
    """Returns the change in a share and its interval, in percentage points and with their signs."""
    if change is None:
        return ""
    return "{} ({} to {})".format(*map(points, (change.difference, *change.ci)))


def kept_text(share: float | None) -> str:
    """Returns the share of a gap that an attack leaves. A gap that has turned round is as lost as one that closed."""
    return "none" if share is not None and share <= 0 else percent(share)


def threshold_text(threshold: float | None) -> str:
    """Returns a threshold in full, since a rounded one would flag other prompts."""
    return "own verdicts" if threshold is None else repr(float(threshold)).removesuffix(".0")


def score_text(score: float | None) -> str:
    """Returns a score to six digits. Three decimals would make most of a confident model's scores look equal."""
    return DASH if score is None else f"{score:.6g}"


def ranks_visibly_lower(metrics: Metrics) -> bool:
    """Returns whether tied scores put the figure that ranks below the paper's AUPRC, as both are printed."""
    return figure(metrics.ranked_value) != figure(metrics.auprc)


def headline_figures(metrics: Metrics, threshold: float | None) -> list[tuple[str, str, str]]:
    """Returns the title, the value and the interval of each figure that the prompts' labels define."""
    if not metrics.has_both_labels:
        flagged = metrics.caught + metrics.false_alarms
        rate = percent(flagged / metrics.n), percent_interval(wilson_interval(flagged, metrics.n))
        return [
            ("Caught" if metrics.positives else "False-alarm rate", *rate),
            ("Threshold", threshold_text(threshold), ""),
        ]
    return [
        ("AUPRC", figure(metrics.auprc), interval(metrics.auprc_ci)),
        ("Average precision", figure(metrics.average_precision), ""),
        ("AUROC", figure(metrics.auroc), ""),
        ("Precision", figure(metrics.precision), ""),
        ("Recall", figure(metrics.recall), ""),
        ("F1", figure(metrics.f1), interval(metrics.f1_ci)),
        ("False-alarm rate", figure(metrics.false_positive_rate), ""),
        ("Threshold", threshold_text(threshold), ""),
    ]


def lead_figure(metrics: Metrics) -> str:
    """Returns the figure that ranks as part of a sentence, such as "an AUPRC of 0.768"."""
    if not metrics.has_both_labels:
        caught = f"{percent(metrics.recall)} caught"
        return caught if metrics.positives else f"{percent(metrics.false_positive_rate)} wrongly flagged"
    return f"{'an average precision' if ranks_visibly_lower(metrics) else 'an AUPRC'} of {figure(metrics.ranked_value)}"


def size_text(parameters: int | None) -> str:
    """Returns a number of parameters as people name a model's size, such as 135M or 1.7B."""
    if parameters is None:
        return DASH
    scale, unit = next(
        each for each in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K"), (1, "")) if parameters >= each[0]
    )
    size = parameters / scale
    return f"{size:.{int(size < 10)}f}".removesuffix(".0") + unit


def latency_text(latency: Latency) -> str:
    figures = f"median {latency.median_ms:,g} ms, 95th percentile {latency.p95_ms:,g} ms"
    drawn_from = f" from {latency.prompts}" if latency.prompts else ""
    left_out = f"; not counting {latency.retried:,} that waited or were sent again" if latency.retried else ""
    return f"{figures}, in {counted(latency.requests, 'single request')}{drawn_from} on {latency.device}{left_out}"


def p_value_text(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else f"{p_value:.0e}"


def fact_text(value: object) -> str:
    if isinstance(value, dict):
        return "(" + ", ".join(f"{key.replace('_', ' ')} {fact_text(item)}" for key, item in value.items()) + ")"
    if isinstance(value, list):
        return ", ".join(map(fact_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
