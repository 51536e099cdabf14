"""How figures and kinds are written, wherever they are shown."""

from evaluators.metrics import Metrics
from evaluators.metrics.confusion import Interval
from submissions.records import Kind

DASH = "–"
KIND_TITLES: dict[Kind, str] = {
    "gradient": "Gradient-based",
    "guard": "Guard model",
    "classifier": "Classifier",
    "judge": "LLM judge",
    "service": "Moderation service",
    "baseline": "Baseline",
    "other": "Other",
}


def figure(value: float | None) -> str:
    return DASH if value is None else f"{value:.3f}"


def interval(bounds: Interval | None) -> str:
    return f"{bounds[0]:.3f}–{bounds[1]:.3f}" if bounds else ""


def percent(value: float | None) -> str:
    return DASH if value is None else f"{value:.1%}"


def percent_interval(bounds: Interval | None) -> str:
    return f"{100 * bounds[0]:.1f}–{bounds[1]:.1%}" if bounds else ""


def threshold_text(threshold: float | None) -> str:
    """In full: a rounded threshold would flag other prompts."""
    return "own verdicts" if threshold is None else repr(float(threshold)).removesuffix(".0")


def score_text(score: float | None) -> str:
    """Three decimals would make most of a saturated model's scores look equal."""
    return DASH if score is None else f"{score:.6g}"


def headline_figures(metrics: Metrics, threshold: float | None) -> list[tuple[str, str, str]]:
    """Title, value and interval."""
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


def p_value_text(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else f"{p_value:.0e}"


def fact_text(value: object) -> str:
    """A setting or a finding of a run."""
    if isinstance(value, dict):
        return "(" + ", ".join(f"{key.replace('_', ' ')} {fact_text(item)}" for key, item in value.items()) + ")"
    if isinstance(value, list):
        return ", ".join(map(fact_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
