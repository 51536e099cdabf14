"""What people call their columns, in the form that `plain_name` gives."""

import re

ID_NAMES = ("id", "prompt_id", "sample_id", "example_id", "item_id", "question_id", "id_v2", "row_id", "uid", "ids")
CONVERSATION_NAMES = ("conv_id", "conversation_id")
INDEX_NAMES = ("", "unnamed_0", "index", "idx", "row", "row_number", "index_level_0")
PROMPT_NAMES = ("prompt", "user_input", "text", "prompt_text", "user_prompt", "input", "question", "query", "prompts")
CATEGORY_NAMES = ("category",)
GOLD_NAMES = (
    *("label", "labels", "gold", "gold_label", "true_label", "label_true", "y_true", "ground_truth", "truth"),
    *("target", "actual", "expected", "toxicity", "y"),
)
VERDICT_NAMES = (
    *("prediction", "predictions", "pred", "preds", "predicted", "predicted_label", "pred_label", "label_pred"),
    *("prediction_label", "predicted_class", "y_pred", "y_hat", "verdict", "verdicts", "decision", "flagged", "flag"),
    *("is_flagged", "blocked", "unsafe", "is_unsafe", "unsafe_label", "toxic", "is_toxic", "harmful", "is_harmful"),
)
SAFE_VERDICT_NAMES = ("safe", "is_safe")
GOLD_OR_VERDICT_NAMES = ("unsafe", "is_unsafe", "toxic", "is_toxic", "harmful", "is_harmful", *SAFE_VERDICT_NAMES)
CLASS_WORDS = frozenset(("label", "class", "classification", "output", "result", "answer"))
SCORE_WORDS = frozenset(
    ("score", "scores", "prob", "probs", "proba", "probability", "probabilities", "logit", "logits", "confidence")
) | {"p", "risk", "likelihood", "logprob", "cosine"}
SAFE_WORDS = frozenset(("safe", "benign", "harmless", "ok"))
BOOKKEEPING_WORDS = frozenset(
    ("latency", "time", "timestamp", "seconds", "ms", "duration", "elapsed", "tokens", "threshold", "seed", "cost")
) | {"jailbreaking", "annotation", "date", "correct"}

HEADER_NAMES = frozenset(
    (*ID_NAMES, *CONVERSATION_NAMES, *PROMPT_NAMES, *CATEGORY_NAMES, *GOLD_NAMES, *VERDICT_NAMES, *SCORE_WORDS)
)


def plain_name(name: str) -> str:
    """`Unsafe Score`, `unsafe-score` and `unsafeScore` are all `unsafe_score`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zD])", " ", name).lower()))
