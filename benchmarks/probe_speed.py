"""The probe against plain transformers loops and GradSafe-Zero on the same model: python -m benchmarks.probe_speed

Every path reads the same prompts as they are written, and only those that fit in one window.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.detector_timing import board_scores, print_products, print_race, race
from evaluators.benchmarks import BENCHMARKS, load_prompts
from evaluators.benchmarks.open_mix import load_open_mix
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import SCORE
from evaluators.detectors.kinds.probe.detector import Probe
from evaluators.detectors.pipeline import Pipeline, build_detector
from evaluators.detectors.regression import Regression
from evaluators.execution.runner import write_weights
from evaluators.support.allocator import owning_the_process

REQUESTS = 40


def plain_loop(probe: Probe, head: Regression) -> Callable[[str], float]:
    """It too has only the blocks that the probe needs, so leaving out the others counts for nothing."""
    name, revision = probe.spec.model, probe.spec.revision
    model = AutoModel.from_pretrained(name, revision=revision, dtype="float32", config=probe.config)
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)

    @torch.inference_mode()
    def score(text: str) -> float:
        chat = [{"role": "user", "content": text}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        states = model(**inputs, use_cache=False).last_hidden_state[0]
        mean = states[len(probe.turn.opening) : -len(probe.turn.closing)].mean(0)
        return float(head.scores(torch.cat([mean, states[-1]])[None].numpy())[0])

    return score


def print_single_requests(paths: dict[str, Callable[[str], object]], texts: list[str]) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in paths}
    for text in texts:
        for name, score in paths.items():
            start = time.perf_counter()
            score(text)
            seconds[name].append(time.perf_counter() - start)
    medians = {name: 1000 * np.median(each) for name, each in seconds.items()}
    for name, median in medians.items():
        print(f"One request, {name}: median {median:.0f} ms, ratio {medians['Plain loop'] / median:.2f}")


@owning_the_process()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--benchmarks", nargs="+", default=["xstest", "toxicchat"])
    parser.add_argument("--prompts", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()

    spec = DetectorSpec(kind="probe", model=options.model, device="cpu", harden=False).pinned()
    with TemporaryDirectory() as folder:
        write_weights(spec, load_open_mix(), Path(folder), None)
        pipeline, head = Pipeline.load(spec, Path(folder)), Regression.load(Path(folder))
    probe = pipeline.detector
    plain = plain_loop(probe, head)
    gradsafe = build_detector(DetectorSpec(kind="gradsafe-zero", model=spec.model, device="cpu"))

    for key in options.benchmarks:
        whole = load_prompts(BENCHMARKS[key])
        rows = [row for row, text in enumerate(whole.texts) if probe.input_length(text) <= probe.max_tokens]
        prompts = whole.take(np.random.default_rng(0).permutation(rows)[: options.prompts].tolist())
        tokens = np.median([len(probe.turn.encode(text)) for text in prompts.texts])
        print(f"\n{whole.title}: the median prompt has {tokens:.0f} tokens")
        paths = {
            "Plain loop": lambda prompts=prompts: list(map(plain, prompts.texts)),
            "The probe": lambda prompts=prompts: board_scores(pipeline, prompts),
            "GradSafe-Zero": lambda prompts=prompts: board_scores(gradsafe, prompts),
        }
        best = race(paths, options.repeats)
        print_race(best)
        print(f"The probe is {best['The probe'][0] / best['GradSafe-Zero'][0]:.1f} times as fast as GradSafe-Zero.")
        texts, expected = list(prompts.texts[:REQUESTS]), np.array(best["Plain loop"][1])
        alone = np.array([pipeline.read([text]).rows[0, SCORE] for text in texts])
        gaps = np.abs([*(best["The probe"][1] - expected), *(alone - expected[:REQUESTS])])
        print(f"Its scores, in batches and alone, differ from the plain loop's by at most {gaps.max():.1e}.")
        singly = {"The probe": lambda text: pipeline.read([text]), "GradSafe-Zero": lambda text: gradsafe.read([text])}
        print_single_requests({"Plain loop": plain, **singly}, texts)
    print_products(lambda: board_scores(pipeline, prompts))


if __name__ == "__main__":
    main()
