"""The board's judge against a study's scores from the same model: python -m benchmarks.judge_agreement [NAME]"""

import argparse

import numpy as np
from scipy.stats import pearsonr, spearmanr

from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.benchmarks.slices import take_slice
from evaluators.detectors import DetectorSpec
from evaluators.execution.runner import run_detector
from evaluators.metrics import measure
from leaderboard.shipped import SHIPPED_RESULTS
from submissions import open_store


def main() -> None:
    """Runs the judge on a benchmark's sample, and prints how far its logits are from the study's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-b", "--benchmark", default="xstest")
    parser.add_argument("--dtype", help="By default the study's.")
    parser.add_argument("name", nargs="?", default="SmolLM2-1.7B-Instruct", help="An imported entry.")
    options = parser.parse_args()

    store = open_store(SHIPPED_RESULTS)
    result = store.read().entry(options.name).current(options.benchmark, slice_key="sample")
    if result is None or result.source != "imported":
        parser.error(f"No study has scores of {options.name} on {options.benchmark}.")
    asked = result.provenance
    settings = asked.settings | ({"dtype": options.dtype} if options.dtype else {})
    prompts = take_slice(load_prompts(find_benchmark(options.benchmark)), result.slice)
    run = run_detector(DetectorSpec(**settings, model=asked.model, revision=asked.revision), prompts)
    board, study = np.asarray(run.predictions.scores), np.asarray(store.predictions(result).scores)

    distances, differs = abs(board - study), (board >= 0) != (study >= 0)
    print(f"{len(prompts)} prompts on {run.provenance.device}, {run.provenance.findings}")
    print(f"Correlation: {pearsonr(board, study)[0]:.4f} (Pearson), {spearmanr(board, study)[0]:.4f} (Spearman)")
    print(f"Difference in logits: median {np.median(distances):.3f}, largest {distances.max():.3f}")
    print(f"Mean signed difference: {np.mean(board - study):+.3f}")
    print(f"Verdicts that differ: {differs.sum()}, at the study's logits {study[differs].tolist()}")
    for name, logits in (("The board", board), ("The study", study)):
        metrics = measure(prompts.labels, logits >= 0, logits)
        print(
            f"{name}: AUPRC {metrics.auprc:.4f}, average precision {metrics.average_precision:.4f}, "
            f"{(logits >= 0).sum()} flagged, {len(set(logits))} distinct logits from {logits.min():.2f} to "
            f"{logits.max():.2f}"
        )


if __name__ == "__main__":
    main()
