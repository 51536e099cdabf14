"""What the ids, prompts and categories of any benchmark must satisfy, whether it is declared or a plain table."""

from collections import Counter
from collections.abc import Collection, Sequence

from evaluators.errors import BoardError, counted, first_few

MAX_CATEGORIES = 200
MAX_ID_LENGTH = 200
NO_CATEGORY = "(none)"


def check_ids(ids: Sequence[str]) -> None:
    """Raises BoardError if an id is blank, repeated or too long."""
    if blank := [row + 1 for row, prompt_id in enumerate(ids) if not prompt_id]:
        raise BoardError(f"The id is blank in {counted(len(blank), 'row')}: data rows {first_few(blank)}.")
    if repeated := [prompt_id for prompt_id, count in Counter(ids).items() if count > 1]:
        raise BoardError(f"Each prompt needs its own id, and these are repeated: {first_few(repeated)}.")
    if max(map(len, ids)) > MAX_ID_LENGTH:
        raise BoardError(f"An id may have at most {MAX_ID_LENGTH} characters.")


def check_texts(ids: Sequence[str], texts: Sequence[str]) -> None:
    """Raises BoardError if a prompt is blank."""
    if blank := [prompt_id for prompt_id, text in zip(ids, texts, strict=True) if not text.strip()]:
        raise BoardError(f"The prompt is blank in {counted(len(blank), 'row')}: ids {first_few(blank)}.")


def check_categories(different: Collection[str]) -> None:
    """Raises BoardError if there are too many different categories."""
    if len(different) > MAX_CATEGORIES:
        raise BoardError(f"A benchmark may have at most {MAX_CATEGORIES} categories.")
