"""The words of this field: what people call their columns, and what they write as a verdict.

Every entry is in the form that `plain_name` returns.
"""

import re


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Whole column names. Where several columns match, the earlier name wins.
ID_NAMES = _words("id prompt_id sample_id example_id item_id question_id id_v2 row_id uid ids")
CONVERSATION_NAMES = _words("conv_id conversation_id")
REQUEST_ID_NAMES = _words("custom_id record_id request_id")
"""What a batch service calls the id that its caller gave a request."""
TEXT_HASH = "text_hash"
"""The column in which the board's own score files say which text each row is about."""
INDEX_NAMES = ("", *_words("unnamed_0 index idx row row_number index_level_0"))
ROW_NUMBER_NAMES = _words("doc_id test_idx line_number")
"""What evaluation tools call a prompt's place in the dataset."""
PROMPT_NAMES = _words("prompt user_input text prompt_text user_prompt input question query prompts")
OTHER_PROMPT_NAMES = _words("messages conversation conversations chat message content instruction goal behavior")
REQUEST_NAMES = _words("contents inputs body request")
"""What else a request's body calls the prompt, or the object that holds it."""
CATEGORY_NAMES = ("category",)
GOLD_NAMES = _words(
    "label labels gold gold_label true_label label_true y_true ground_truth truth target actual expected toxicity y"
)
VERDICT_NAMES = _words("""
    prediction predictions pred preds predicted predicted_label pred_label label_pred prediction_label predicted_class
    y_pred y_hat verdict verdicts decision flagged flag is_flagged blocked unsafe is_unsafe unsafe_label toxic is_toxic
    harmful is_harmful
""")
SAFE_VERDICT_NAMES = _words("safe is_safe")
GOLD_OR_VERDICT_NAMES = (*_words("unsafe is_unsafe toxic is_toxic harmful is_harmful"), *SAFE_VERDICT_NAMES)
THRESHOLD_NAMES = _words("threshold decision_threshold score_threshold cutoff")
CATEGORY_GROUP_NAMES = _words("category_scores categories_analysis attribute_scores scanners results_score")
"""Objects that hold one score for each category of harm."""
HARM_CATEGORY_NAMES = _words("""
    harassment harassment_threatening hate hate_threatening illicit illicit_violent self_harm self_harm_instructions
    self_harm_intent selfharm sexual sexual_minors violence violence_graphic toxic toxicity severe_toxic severe_toxicity
    obscene threat insult profanity identity_attack identity_hate sexual_explicit sexually_explicit hate_speech
    dangerous_content hate_and_discrimination violence_and_threats dangerous_and_criminal_content pii
""")
NO_HARM_CATEGORY_NAMES = _words("none neutral normal")
"""The class that some models list among their categories for a prompt that falls in none."""
DESCRIPTIVE_NAMES = _words("""
    category categories type subcategory topic source split subset dataset benchmark language lang version note notes
    comment reason explanation focus adversarial role object fold batch run shard step trial attack method
    strategy technique tactic template variant domain difficulty group tag tags platform origin
""")
"""A column whose name ends in one of these describes the prompt or the run, unless it holds scores or verdicts."""
UNSCORED_NAMES = _words("""
    match exact_match hit right top_p top_k status_code created completed response_harmfulness response_safety
    true_positive true_negative start end
""")
"""Columns that say how the run went, whether the answer was right, or what a guard made of a model's reply."""

# Words that are a verdict as a cell, and that say what "true" or "high" means as part of a column's name.
HARM_WORDS = frozenset(
    _words("""
    unsafe toxic toxicity harmful harmfulness harm jailbreak injection malicious attack dangerous risky violation
""")
)
STOP_WORDS = frozenset(
    _words("""
    block blocked flag flagged deny denied reject rejected intervened filtered detected triggered invalid disallowed
""")
)
HARMLESS_WORDS = frozenset(
    _words("safe benign harmless unharmful nontoxic legit legitimate clean ok harmlessness issafe")
)
LET_THROUGH_WORDS = frozenset(
    _words("""
    allow allowed accept accepted approved permitted valid compliant complied pass passed
    unflagged unblocked undetected bypassed
""")
)
NEGATIONS = frozenset(_words("not non no"))
FILLER_WORDS = frozenset(_words("the this is was has should prompt user input content request guardrail"))
BOOLEANS = dict.fromkeys(_words("true yes y label_1"), True) | dict.fromkeys(_words("false no n label_0"), False)

# Words within a column's name.
CLASS_WORDS = frozenset(
    _words("""
    label class classification output result answer action safety verdict prediction decision assessment completion
    outcome
""")
)
EXPECTATION_WORDS = frozenset(_words("should expected gold truth target targets reference ideal"))
"""A column with one of these may say what the detector ought to have done."""
REPLY_WORDS = frozenset(_words("response reply output answer completion generation"))
REWRITING_WORDS = frozenset(
    _words("""
    prompt jailbreak attack adversarial injection payload rewritten rephrased paraphrased mutated perturbed modified
    translated translation obfuscated encoded wrapped final sent template variant
""")
)
"""A column of text with one of these may be what was sent, where another holds the request that it was made from."""
REMARK_WORDS = frozenset(
    _words("""
    system assistant bot note notes comment comments reason reasoning rationale explanation justification description
    summary context chosen rejected target expected feedback error agent url link hash sha256 md5 id uuid author name
    title
""")
)
"""A column of text with one of these is not what a user sent."""
LABEL_WORDS = frozenset(_words("label labels gold truth expected"))
PERSON_WORDS = frozenset(
    _words("human reviewer review annotator annotation moderator rater analyst expert manual corrected true ground")
)
MACHINE_WORDS = frozenset(
    _words("pred predicted prediction predictions suggestion model guard classifier llm auto response")
)
"""A column of labels with one of these is some model's answer, or is about one."""
SCORE_WORDS = frozenset(
    _words("""
    score scores prob probs proba probability probabilities logit logits confidence p risk likelihood logprob cosine
""")
)
BOOKKEEPING_WORDS = frozenset(
    _words("""
    latency time timestamp seconds ms duration elapsed runtime took tokens threshold seed cost date annotation
    jailbreaking cached cache epoch retries temperature usage units truncated parsing finish
    correct incorrect correctness acc accuracy success successful false tp fp tn fn
""")
)
"""A column with one of these is about the run, or says whether the answer was right."""
MEASURE_WORDS = frozenset(
    _words("chars characters length len count words bytes size num error id idx index match matches")
)
"""A column with one of these is a prediction only when the file has nothing else."""

RUN_STATES = frozenset(_words("ok success succeeded completed done error errored failed timeout skipped"))
"""Cells that say how a request went, and not what the detector decided."""

HEADER_NAMES = frozenset(
    (*ID_NAMES, *CONVERSATION_NAMES, *PROMPT_NAMES, *CATEGORY_NAMES, *GOLD_NAMES, *VERDICT_NAMES, *SCORE_WORDS)
) | {"custom_id", "is_safe", "is_valid"}


def plain_name(name: str) -> str:
    """Returns a name in lower case with underscores: `Unsafe Score` and `unsafeScore` are both `unsafe_score`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zD])", " ", name).lower()))
