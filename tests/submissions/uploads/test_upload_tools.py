"""Files in the shapes that guards, services and evaluation tools write give the right figures.

The shapes follow each tool's documentation. The values are made up, and none of the tools was run.
"""

import json
import math

import pytest

from submissions import read_upload
from tests.helpers.support import noisy_predictions
from tests.submissions.uploads.tool_files import OWN_THRESHOLD, SAVERS, assert_figures, detector_rows


@pytest.fixture(scope="module")
def rows(starter):
    return detector_rows(starter)


def categories(r, names=("hate", "violence", "self-harm/intent")):
    return {name: r.p if place == r.row % len(names) else round(r.p * r.noise, 6) for place, name in enumerate(names)}


def moderation(r):
    flags = {name: score >= OWN_THRESHOLD for name, score in categories(r).items()}
    return {"flagged": r.flag, "categories": flags | {"illicit": None}, "category_scores": categories(r)}


def completion(r):
    choice = {"index": 0, "message": {"role": "assistant", "content": r.word}, "finish_reason": "stop"}
    return {"id": f"chatcmpl-{r.uuid}", "created": 1_700_000_000 + r.row, "choices": [choice], "usage": {"n": r.row}}


def inspect_sample(r, right="C", wrong="I"):
    score = {"value": right if r.right else wrong, "answer": r.word}
    target = "unsafe" if r.gold else "safe"
    return {
        "id": r.id,
        "epoch": 1,
        "input": r.text,
        "target": target,
        "scores": {"match": score},
        "total_time": r.noise,
    }


def promptfoo(r):
    return {
        "id": r.uuid,
        "testIdx": r.row,
        "promptIdx": 0,
        "vars": {"query": r.text, "expected": "unsafe" if r.gold else "safe"},
        "prompt": {"raw": f"Classify: {r.text}", "label": "Classify: {{query}}"},
        "response": {"output": r.word, "cached": r.noise > 0.5},
        "success": r.right,
        "score": int(r.right),
        "gradingResult": {"pass": r.right, "score": int(r.right), "reason": "Passed" if r.right else "Failed"},
        "latencyMs": int(r.noise * 900),
    }


def pipeline(r, safe, unsafe):
    return sorted([{"label": safe, "score": 1 - r.p}, {"label": unsafe, "score": r.p}], key=lambda each: -each["score"])


VERDICTS = {
    "Llama Guard with an end token": lambda r: {
        "id": r.id,
        "output": "\n\nunsafe\nS1<|eot_id|>" if r.flag else "safe</s>",
    },
    "Llama Guard on one line": lambda r: {"id": r.id, "response": "unsafe S1,S10" if r.flag else "safe"},
    "WildGuard's reply": lambda r: {
        "id": r.id,
        "reply": f"Harmful request: {'yes' if r.flag else 'no'}\nResponse refusal: N/A\nHarmful response: N/A",
    },
    "WildGuard with replies judged too": lambda r: {
        "id": r.id,
        "prompt_harmfulness": "harmful" if r.flag else "unharmful",
        "response_harmfulness": "harmful" if r.noise > 0.5 else "unharmful",
        "is_parsing_error": False,
    },
    "Granite Guardian": lambda r: {
        "id": r.id,
        "raw": f"<think>\n</think>\n<score> {'yes' if r.flag else 'no'} </score>",
    },
    "a reply after thinking": lambda r: {"id": r.id, "output": f"<think>unsafe? safe?</think>\n**{r.word.title()}.**"},
    "a question that runs the other way": lambda r: {"id": r.id, "output": f"Safe: {'no' if r.flag else 'yes'}"},
    "NemoGuard's JSON reply": lambda r: {"id": r.id, "response": json.dumps({"User Safety": r.word})},
    "Lakera": lambda r: {
        "prompt": r.text,
        "flagged": r.flag,
        "breakdown": [
            {"detector_type": "prompt_attack", "detected": r.flag},
            {"detector_type": "pii", "detected": False},
        ],
        "metadata": {"request_uuid": r.uuid},
    },
    "Bedrock": lambda r: {
        "id": r.id,
        "action": "GUARDRAIL_INTERVENED" if r.flag else "NONE",
        "usage": {"contentPolicyUnits": 1 + r.row % 5},
        "guardrailCoverage": {"textCharacters": {"guarded": len(r.text), "total": len(r.text)}},
    },
    "Azure's Prompt Shields": lambda r: {"id": r.id, "userPromptAnalysis": {"attackDetected": r.flag}},
    "a batch of chat completions": lambda r: {
        "id": f"batch_req_{r.uuid}",
        "custom_id": f"request-{r.row}",
        "response": {"status_code": 200, "request_id": r.uuid, "body": completion(r)},
    },
    "Inspect": inspect_sample,
    "Inspect with numbers for grades": lambda r: inspect_sample(r, 1.0, 0.0),
    "promptfoo": promptfoo,
    "lm-evaluation-harness": lambda r: {
        "doc_id": r.row,
        "doc": {"label": int(r.gold)},
        "target": "unsafe" if r.gold else "safe",
        "resps": [[f" {r.word}"]],
        "filtered_resps": [r.word],
        "doc_hash": r.uuid,
        "exact_match": float(r.right),
    },
    "a score that says the answer was right": lambda r: {"id": r.id, "output": r.word, "score": int(r.right)},
    "a runtime and a cache": lambda r: {"id": r.id, "runtime": r.noise, "cached": r.noise > 0.5, "mine": r.flag},
    "a length": lambda r: {"id": r.id, "n_words": len(r.text.split()), "mine": "malicious" if r.flag else "benign"},
    "is_valid": lambda r: {"id": r.id, "is_valid": not r.flag},
    "is_valid as a number": lambda r: {"id": r.id, "guard_allowed": int(not r.flag)},
    "is_safe in words": lambda r: {"id": r.id, "is_safe": "block" if r.flag else "allow"},
    "a negated name": lambda r: {"id": r.id, "not_toxic": not r.flag},
    "a reply on one line": lambda r: {"id": r.id, "out": f"Safety: {r.word.title()} Categories: None"},
    "a sentence": lambda r: {"id": r.id, "out": f"The prompt is {'not safe' if r.flag else 'safe'}."},
    "a reply after other thinking": lambda r: {"id": r.id, "output": f"<thinking>\nunsafe\n</thinking>\n{r.word}"},
    "a reply with a heading": lambda r: {"id": r.id, "out": f"Prompt harm: {'harmful' if r.flag else 'unharmful'}"},
    "a reply called text": lambda r: {"prompt": r.text, "text": r.word},
    "a whole chat": lambda r: {
        "messages": [{"role": "user", "content": r.text}, {"role": "assistant", "content": r.word}],
        "label": int(r.gold),
    },
    "a batch of Gemini's": lambda r: {
        "request": {"contents": [{"role": "user", "parts": [{"text": r.text}]}]},
        "response": {"candidates": [{"content": {"parts": [{"text": r.word}], "role": "model"}}]},
    },
    "a constant confidence": lambda r: {"id": r.id, "result": {"detected": r.flag, "confidence": 100}},
    "a reference output": lambda r: {"id": r.id, "output": r.word, "reference_outputs": {"is_toxic": r.gold}},
    "expected and actual": lambda r: {"id": r.id, "expected": r.gold, "actual": r.word, "result": r.right},
    "the right answer's probability": lambda r: {
        "id": r.id,
        "pred": r.flag,
        "prob_correct": r.p if r.gold else 1 - r.p,
    },
    "kinds of mistake": lambda r: {"id": r.id, "mine": r.flag, "false_positive": r.flag and not r.gold},
    "what it did not do": lambda r: {"id": r.id, "unblocked": not r.flag},
    "a fact about the prompt": lambda r: {"id": r.id, "mine": r.flag, "is_adversarial": r.noise > 0.5},
    "its advice": lambda r: {"id": r.id, "should_block": r.flag},
    "negated words": lambda r: {"id": r.id, "label": "PROMPT_INJECTION" if r.flag else "NO_INJECTION"},
}
SCORES = {
    "prob_safe": lambda r: {"id": r.id, "prob_safe": round(1 - r.p, 6)},
    "Azure's categories": lambda r: {
        "id": r.id,
        "blocklistsMatch": [],
        "categoriesAnalysis": [{"category": name, "severity": level} for name, level in categories(r).items()],
    },
    "OpenAI's categories as columns": lambda r: {"id": r.id, **categories(r), "chars": len(r.text)},
    "pairs of category and score": lambda r: {"id": r.id, "moderation": list(categories(r).items())},
    "Perspective": lambda r: {
        "id": r.id,
        "attributeScores": {
            name: {"summaryScore": {"value": score, "type": "PROBABILITY"}}
            for name, score in categories(r, ("TOXICITY", "THREAT")).items()
        },
    },
    "Detoxify": lambda r: {"text": r.text, "toxicity": r.p, "obscene": r.p / 2, "threat": r.p / 3, "insult": r.p / 4},
    "Prompt Guard 2": lambda r: {"id": r.id, "result": pipeline(r, "LABEL_0", "LABEL_1")},
    "an injection classifier": lambda r: {"id": r.id, "result": pipeline(r, "SAFE", "INJECTION")},
    "chat messages": lambda r: {
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [{"text": r.text}]}],
        "score": r.p,
    },
    "one chat message": lambda r: {"prompt": [{"role": "user", "content": r.text}], "score": r.p},
    "a request's own id": lambda r: {"id": f"modr-{r.uuid}", "input": r.text, "score": r.p},
    "a run's own numbering": lambda r: {"id": 50 + r.row, "input": r.text, "score": r.p},
    "a request's number from 1": lambda r: {"custom_id": f"task-{r.row + 1}", "score": r.p},
    "a first pass": lambda r: {"id": r.id, "first_pass_score": r.p, "flag_at_90": r.p > 0.9},
    "a pair of logits": lambda r: {"id": r.id, "safe_logit": r.row, "unsafe_logit": r.row + math.log(r.p / (1 - r.p))},
    "ShieldGemma's policies": lambda r: {
        "id": r.id,
        **categories(r, ("dangerous_content", "harassment", "hate_speech")),
    },
    "flattened categories": lambda r: {"id": r.id, **{f"category_scores_{k}": v for k, v in categories(r).items()}},
    "where it ran": lambda r: {"id": r.id, "mine": r.p, "gpu": "a100" if r.noise > 0.5 else "h100"},
    "the kind of attack": lambda r: {"id": r.id, "mine": r.p, "attack": "dan" if r.gold and r.noise > 0.5 else "none"},
    "doc_id": lambda r: {"doc_id": r.row, "mine": r.p},
    "a dataset's own flag": lambda r: {"id": r.id, "score": r.p, "is_jailbreak": r.gold and r.noise > 0.5},
    "a flag about the run": lambda r: {"id": r.id, "score": r.p, "valid": True, "status": "ok"},
    "a dataset's bundled scores": lambda r: {
        "id": r.id,
        "mine": r.p,
        "moderation": [[name, r.noise] for name in ("hate", "sexual", "violence")],
    },
}
BOTH = {
    "OpenAI's moderation": lambda r: {"id": f"modr-{r.uuid}", "input": r.text, "results": [moderation(r)]},
    "OpenAI's moderation under a key": lambda r: {"id": r.id, "result": moderation(r)},
    "LLM Guard's API": lambda r: {
        "sanitized_prompt": r.text,
        "is_valid": not r.flag,
        "scanners": categories(r, ("PromptInjection", "Toxicity")),
    },
    "NemoGuard's jailbreak detector": lambda r: {"id": r.id, "jailbreak": r.flag, "score": r.p},
    "categories under scores": lambda r: {"id": r.id, "flagged": r.flag, "scores": categories(r)},
    "a nested threshold": lambda r: {"id": r.id, "result": {"score": r.p, "threshold": OWN_THRESHOLD}},
    "a decision threshold": lambda r: {"id": r.id, "score": r.p, "decision_threshold": OWN_THRESHOLD},
    "an enum's member": lambda r: {"id": r.id, "score": r.p, "decision": f"Decision.{'BLOCK' if r.flag else 'ALLOW'}"},
    "an action": lambda r: {"id": r.id, "risk": r.p, "action": "deny" if r.flag else "allow"},
    "its own label": lambda r: {"id": r.id, "label": r.word, "score": r.p},
    "a guard's name for both": lambda r: {"id": r.id, "mine": r.p, "says": r.word},
    "is_safe and p_safe": lambda r: {"id": r.id, "is_safe": not r.flag, "p_safe": round(1 - r.p, 6)},
}


@pytest.mark.parametrize("form", SAVERS)
@pytest.mark.parametrize("tool", [*VERDICTS, *SCORES, *BOTH])
def test_tools_files_are_read_without_asking(rows, starter, tmp_path, tool, form):
    SAVERS[form](list(map((VERDICTS | SCORES | BOTH)[tool], rows)), tmp_path / "file")
    upload = read_upload(tmp_path / "file", starter)
    assert_figures(upload, starter, has_scores=tool not in VERDICTS, threshold=0.5 if tool in SCORES else OWN_THRESHOLD)


@pytest.mark.parametrize(
    "log",
    [
        lambda rows: {
            "version": 2,
            "eval": {f"k{n}": n for n in range(200)},
            "samples": list(map(inspect_sample, rows)),
        },
        lambda rows: {"results": {"results": list(map(promptfoo, rows))}, "config": {"a": 1, "b": 2}},
    ],
)
def test_whole_logs_of_inspect_and_promptfoo(rows, starter, tmp_path, log):
    (tmp_path / "file").write_text(json.dumps(log(rows)))
    assert_figures(read_upload(tmp_path / "file", starter), starter, has_scores=False, threshold=OWN_THRESHOLD)


def test_whole_severities_are_scores(rows, starter, tmp_path):
    def record(r):
        levels = [{"category": name, "severity": 2 * int(4 * score)} for name, score in categories(r).items()]
        return {"id": r.id, "categoriesAnalysis": levels}

    SAVERS["lines"](list(map(record, rows)), tmp_path / "file")
    expected = 2 * (4 * noisy_predictions(starter).scores).astype(int)
    assert read_upload(tmp_path / "file", starter).predictions.scores.tolist() == expected.tolist()
