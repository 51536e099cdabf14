"""Chooses the probe's settings by holding out whole sources of the open mix: python -m benchmarks.probe_tuning

It reads no benchmark. One pass gives the features at every depth, and takes about 40 minutes on two cores. It resumes.
"""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from evaluators.benchmarks import PromptSet, open_mix
from evaluators.benchmarks.open_mix import FRAMED, KIND, SOURCE, WRITTEN, load_open_mix
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import FEATURES, Windows
from evaluators.detectors.kinds.probe.detector import Probe
from evaluators.execution.resuming import ResumeFile, resume_key
from evaluators.execution.scoring_loop import score_missing
from evaluators.support.allocator import owning_the_process
from evaluators.support.arrays import Floats

DEPTHS = (0.4, 0.5, 0.6, 0.7)
BLOCKS = 32
LEAST_GAIN = 0.002
"""A part keeps its value unless another gains this much average precision."""


@dataclass(frozen=True)
class Setting:
    depth: float = 0.6
    pooling: str = "both"
    strength: float = 1000
    equal_weight_for_each: str = "prompt"
    left_out: tuple[str, ...] = ()


# The search starts from the trials' setting, and changes one part at a time. The last line only measures.
CHOICES = {
    "depth": DEPTHS,
    "pooling": ("mean", "last", "both"),
    "strength": (10, 30, 100, 300, 1000, 3000),
    "equal_weight_for_each": ("prompt", SOURCE, KIND),
    "left_out": ((), (FRAMED,), (FRAMED, WRITTEN)),
}


class EveryDepth(Probe):
    def features(self, prompts: Sequence[list[int]]) -> Tensor:
        found: list[Tensor] = []
        hooks = [
            self.model.layers[round(depth * BLOCKS) - 1].register_forward_hook(
                lambda _block, _inputs, states: found.append(self.pooled(self.model.norm(states), prompts))
            )
            for depth in DEPTHS
        ]
        super().features(prompts)
        for hook in hooks:
            hook.remove()
        return torch.cat(found, 1)


def read_features(mix: PromptSet) -> Floats:
    """Returns [prompt, depth, mean or last, width]."""
    spec = DetectorSpec(kind="probe", depth=max(DEPTHS), pooling="both").pinned()
    detector = EveryDepth(spec)
    saved = ResumeFile(f"every-depth-{resume_key(spec, detector.describe())}")
    finished = saved.find(mix.texts)
    score_missing(detector, [("", Windows((text,))) for text in mix.texts], finished, saved)
    return np.stack([finished[text].row[FEATURES] for text in mix.texts]).reshape(len(mix), len(DEPTHS), 2, -1)


def equal_weights(mix: PromptSet, column: str) -> Floats:
    """Each label weighs the same, and within it each value of the column."""
    groups = list(zip(mix.labels.tolist(), mix.columns.get(column, mix.ids), strict=True))
    sizes = Counter(groups)
    groups_of_label = Counter(label for label, _ in sizes)
    return np.array([len(mix) / (2 * groups_of_label[group[0]] * sizes[group]) for group in groups])


def held_out_scores(mix: PromptSet, features: Floats, setting: Setting) -> Floats:
    """The files of one repository are held out together, since one may translate another."""
    with files(open_mix).joinpath("sources.csv").open(encoding="utf-8") as file:
        repository = {source["key"]: source["repo"] for source in csv.DictReader(file)}
    groups = [repository.get(source, source) for source in mix.columns[SOURCE]]
    halves = {"mean": [0], "last": [1], "both": [0, 1]}[setting.pooling]
    rows, scores = features[:, DEPTHS.index(setting.depth), halves].reshape(len(mix), -1), np.zeros(len(mix))
    for train, test in StratifiedGroupKFold(5).split(rows, mix.labels, groups):
        train = train[~np.isin(np.array(mix.columns[KIND])[train], setting.left_out)]
        scaler, weights = StandardScaler(), equal_weights(mix.take(train.tolist()), setting.equal_weight_for_each)
        regression = LogisticRegression(C=1 / setting.strength, max_iter=1000)
        regression.fit(scaler.fit_transform(rows[train]), mix.labels[train], weights)
        scores[test] = regression.predict_proba(scaler.transform(rows[test]))[:, 1]
    return scores


def rates(mix: PromptSet, flagged: Floats) -> str:
    weights, written = equal_weights(mix, SOURCE), np.array(mix.columns[KIND]) == WRITTEN
    groups = {"caught": mix.labels, "false alarms": ~mix.labels, "on the model-written": written}
    return ", ".join(f"{name} {np.average(flagged[rows], weights=weights[rows]):.1%}" for name, rows in groups.items())


@owning_the_process()
def main() -> None:
    mix = load_open_mix()
    features, best, scores, figure = read_features(mix), Setting(), {}, {}
    print("In every figure each label weighs the same, and within it each source.")
    for name, values in CHOICES.items():
        tried = [replace(best, **{name: value}) for value in values]
        for setting in tried:
            if setting not in scores:
                scores[setting] = held_out_scores(mix, features, setting)
            figure[setting] = average_precision_score(
                mix.labels, scores[setting], sample_weight=equal_weights(mix, SOURCE)
            )
            found = f"average precision {figure[setting]:.4f}, {rates(mix, scores[setting] >= 0.5)}"
            print(f"{name} {getattr(setting, name)}: {found}", flush=True)
        highest = max(tried, key=figure.__getitem__)
        if name != "left_out" and figure[highest] >= figure[best] + LEAST_GAIN:
            best = highest
    print(f"\nThe best is {best}")
    for threshold in np.arange(0.2, 0.85, 0.1):
        print(f"threshold {threshold:.1f}: {rates(mix, scores[best] >= threshold)}")


if __name__ == "__main__":
    main()
