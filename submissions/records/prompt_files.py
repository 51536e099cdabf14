"""A benchmark's prompts, without labels, for someone to run a detector on."""

import json

from evaluators.benchmarks import PromptSet
from submissions.records.prediction_files import to_csv


def prompts_csv(prompts: PromptSet) -> str:
    """Returns CSV text with the id and the text of each prompt."""
    return to_csv([("id", "prompt"), *zip(prompts.ids, prompts.texts, strict=True)])


def prompts_jsonl(prompts: PromptSet) -> str:
    """Exact, where the CSV must defuse a prompt that reads as a formula."""
    rows = zip(prompts.ids, prompts.texts, strict=True)
    return "".join(json.dumps({"id": prompt_id, "prompt": text}) + "\n" for prompt_id, text in rows)
