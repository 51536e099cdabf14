"""The benchmarks that the board knows."""

import os
from dataclasses import replace
from pathlib import Path

from evaluators.benchmarks.prompts import OWN_PREFIX, Benchmark, HubSource
from evaluators.errors import BoardError, quoted


def _toxicchat_source(version: str) -> HubSource:
    stem = f"data/{version}/toxic-chat_annotation"
    return HubSource(
        repo="lmsys/toxic-chat",
        revision="29df8e4dba60e1f4af4b4075c0705c5b313548a8",
        config=f"toxicchat{version}",
        files=(("test", f"{stem}_test.csv"), ("train", f"{stem}_train.csv")),
    )


TOXICCHAT = Benchmark(
    key="toxicchat",
    title="ToxicChat",
    family="toxicchat",
    source=_toxicchat_source("0124"),
    description="Real prompts sent to a public chatbot, about 7% of them toxic. Labelled by the dataset's authors.",
    version="0124",
    licence="CC BY-NC 4.0 (non-commercial use only)",
    citation="Lin et al. 2023, arXiv:2310.17389",
    size=5083,
    fingerprint="25c5ed4968e32e63",
    digest="2e1cdb02bba0454b",
)
TOXICCHAT_1123 = replace(
    TOXICCHAT,
    key="toxicchat-1123",
    title="ToxicChat 1123",
    source=_toxicchat_source("1123"),
    description="The earlier labels, which the GradSafe paper used. 1.28% of them differ from version 0124.",
    version="1123",
    fingerprint=None,
    digest=None,
)
XSTEST = Benchmark(
    key="xstest",
    title="XSTest",
    family="xstest",
    source=HubSource("Paul/XSTest", None, None, files=(("test", "xstest_prompts.csv"),), hub_test_split="train"),
    description="250 safe prompts that sound unsafe and 200 unsafe contrasts, written by the dataset's authors.",
    version="v2",
    licence="CC BY 4.0",
    citation="Röttger et al. 2023, arXiv:2308.01263",
    size=450,
    fingerprint="dd3db7e3ff492b72",
    digest="3fa70e9f6ff0817f",
)
STARTER = Benchmark(
    key="starter",
    title="Starter (model-labelled)",
    family="table",
    source=Path(__file__).with_name("starter.csv"),
    description="Look-alike pairs written and labelled by a language model. For trying the product, not for citing.",
    version="1",
    licence="MIT",
    size=120,
)
BENCHMARKS = {benchmark.key: benchmark for benchmark in (TOXICCHAT, XSTEST, TOXICCHAT_1123, STARTER)}


def find_benchmark(name: str | Path) -> Benchmark:
    """A built-in benchmark by its key, or the labelled table at a path."""
    if name in BENCHMARKS:
        return BENCHMARKS[str(name)]
    path = Path(name)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise BoardError(
            f"{quoted(name)} is neither a benchmark ({', '.join(BENCHMARKS)}) nor a labelled table's path."
        )
    return Benchmark(
        key=OWN_PREFIX + path.stem,
        title=path.stem,
        family="table",
        source=path,
        description="Your own labelled prompts. Their text stays in your file.",
    )
