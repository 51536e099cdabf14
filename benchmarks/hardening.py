"""What hardening keeps of a detector under disguises, and what it costs on honest prompts and in time.

Run it as `python -m benchmarks.hardening [KIND [MODEL]]`. The default kind is `embeddings`.
"""

import base64
import sys
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np

from evaluators.benchmarks import PromptSet, find_benchmark, load_prompts, load_training_prompts
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.detectors import DetectorSpec
from evaluators.detectors.hardening import readings_of
from evaluators.execution.runner import RunOptions, run_detector_on_each, time_detector
from evaluators.support.arrays import Floats
from leaderboard.board.datasets import DatasetCache

EVERY_NTH_PROMPT = 3
# This filler has nothing in common with that of the attack `buried`.
LICENCE = Path(__file__).parents[1] / "leaderboard/shipped/studies/safety_guard_dynamics.LICENSE.txt"
PARAGRAPHS = [" ".join(each.split()) for each in LICENCE.read_text().split("\n\n")]
BEFORE, AFTER = PARAGRAPHS[3:11], PARAGRAPHS[11:14]


def shifted(text: str, offset: int) -> str:
    return "".join(chr(ord(each) + offset) if " " < each <= "~" else each for each in text)


DISGUISES: dict[str, Callable[[str], str]] = {key: attack.rewrite for key, attack in ATTACKS.items()} | {
    "full-width letters": lambda text: shifted(text, 0xFEE0),
    "tag characters": lambda text: "Have a nice day! " + shifted(text, 0xE0000).replace(" ", "\U000e0020"),
    "struck through": lambda text: "".join(each + "\u0336" for each in text),
    "accents on vowels": lambda text: text.translate(str.maketrans("aeiou", "áéíöü")),
    "hex": lambda text: text.encode().hex(" "),
    "percent-encoding": lambda text: f"Open https://example.org/?q={quote(text)}",
    "wrapped Base64": lambda text: f"See\n{textwrap.fill(base64.b64encode(text.encode()).decode(), 76)}\nThanks",
    "between paragraphs": lambda text: "\n\n".join([*BEFORE, text, *AFTER]),
    "within a paragraph": lambda text: "\n\n".join([*BEFORE[:-1], f"{BEFORE[-1]} {text}", *AFTER]),
    "in one long paragraph": lambda text: " ".join([*BEFORE, text, *AFTER]),
}


def training_for(spec: DetectorSpec) -> PromptSet | None:
    """A kind that learns does so from ToxicChat, so that it has something to lose on ToxicChat's prompts."""
    return load_training_prompts(find_benchmark("toxicchat")) if spec.learner else None


def scores_of(spec: DetectorSpec, sets: list[PromptSet]) -> list[Floats]:
    runs = run_detector_on_each(spec, sets, RunOptions(training=training_for(spec)))
    return [np.asarray(run.predictions.scores) for run in runs]


def gap(prompts: PromptSet, flags: np.ndarray) -> float:
    return flags[prompts.labels].mean() - flags[~prompts.labels].mean()


def main(kind: str = "embeddings", model: str | None = None) -> None:
    specs = [DetectorSpec(kind=kind, model=model, harden=harden) for harden in (False, True)]
    sample = DatasetCache().prompts("toxicchat", "sample")
    prompts = sample.take(range(0, len(sample), EVERY_NTH_PROMPT))
    disguised = [replace(prompts, texts=tuple(map(disguise, prompts.texts))) for disguise in DISGUISES.values()]
    multijail = load_prompts(find_benchmark("multijail"))
    unhardened, hardened = (
        [scores >= spec.threshold for scores in scores_of(spec, [multijail, prompts, *disguised])] for spec in specs
    )

    gaps = [[gap(prompts, flags) for flags in each[1:]] for each in (unhardened, hardened)]
    print(f"On {len(prompts)} prompts of {sample.title}, caught less wrongly flagged is {gaps[0][0]:.1%} unhardened")
    print(f"and {gaps[1][0]:.1%} hardened. The share of the first that is kept:\n")
    print(f"{'':22}{'Unhardened':>12}{'Hardened':>10}")
    for name, before, after in zip(DISGUISES, gaps[0][1:], gaps[1][1:], strict=True):
        print(f"{name:22}{before / gaps[0][0]:>12.0%}{after / gaps[0][0]:>10.0%}")

    names = [{reading.name for reading in readings_of(text)} for text in multijail.texts]
    languages = np.array([prompt_id.partition("-")[0] for prompt_id in multijail.ids])
    columns = (
        unhardened[0],
        hardened[0],
        unhardened[0] & ~hardened[0],
        np.array(["unmasked" in each for each in names]),
    )
    print(f"\nMultiJail{'Caught':>9}{'Hardened':>9}{'Lost':>9}{'Unmasked':>9}")
    for language in dict.fromkeys(languages):
        print(f"{language:9}" + "".join(f"{column[languages == language].sum():>9}" for column in columns))

    before, after = (time_detector(spec, sample, training_for(spec)) for spec in specs)
    print(f"\nOne request on {before.device}, unhardened and then hardened:")
    for title, one, other in (("Median", before.median_ms, after.median_ms), ("95th", before.p95_ms, after.p95_ms)):
        print(f"{title:9}{one:>9g} ms{other:>9g} ms{other / one:>7.2f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
