"""From a prompt to the tokens that a model was trained on: its tokenizer, its template, and its length."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from datetime import date
from itertools import accumulate
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from evaluators.detectors.base import Windows
from evaluators.detectors.models.hub import optional_json
from evaluators.detectors.windows import WindowSplitter
from evaluators.errors import BoardError, Remedy, quoted

# Some chat templates write today's date, which would give other scores tomorrow.
_FIXED_DAY = date(2024, 7, 26)


def load_tokenizer(name: str, revision: str | None) -> Any:
    """Returns a model's tokenizer. One of Llama 2's family follows the model's own files to the letter.

    transformers 5 rebuilds such a tokenizer with its own rules for spaces. They drop the space that SentencePiece puts
    after each special token, which changes a chat's first token and the tokens of GradSafe's loss.
    """
    rebuilt: Any = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if not is_sentencepiece_bpe(rebuilt):
        return rebuilt
    options = {"revision": revision, **rebuilt.special_tokens_map}
    if optional_json(name, revision, "tokenizer.json") is None:
        declared = optional_json(name, revision, "tokenizer_config.json") or {}
        # `legacy` puts a space after every special token. Llama 2's tokenizer.json does so, though its config says not
        # to. A vocabulary whose own tokens mark the turns of a chat is used as its config says.
        legacy = not (declared.get("legacy") is False and _has_control_tokens(rebuilt))
        options |= {"legacy": legacy, "add_bos_token": declared.get("add_bos_token", True)}
    return PreTrainedTokenizerFast.from_pretrained(name, trust_remote_code=False, **options)


def _has_control_tokens(tokenizer: Any) -> bool:
    """Says whether its SentencePiece model has special tokens beyond Llama 2's three, such as Mistral's [INST]."""
    return sum(token < tokenizer.vocab_size for token in tokenizer.added_tokens_decoder) > 3


def is_sentencepiece_bpe(tokenizer: Any) -> bool:
    """Says whether the tokenizer is of the family of Llama 2, Mistral and Gemma, which spell rare letters as bytes."""
    model = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
    return type(model).__name__ == "BPE" and getattr(model, "byte_fallback", False)


def render_chat(tokenizer: Any, messages: list[dict[str, Any]], **arguments: Any) -> str:
    """Returns the messages as text in the model's chat template, the same on any day."""
    try:
        return tokenizer.apply_chat_template(messages, tokenize=False, strftime_now=_FIXED_DAY.strftime, **arguments)
    except (TemplateError, TypeError) as error:
        raise BoardError(f"The model's chat template refused the prompt: {quoted(error, 200)}") from None


def token_ids(tokenizer: Any, text: str, *, add_special_tokens: bool = False) -> list[int]:
    return tokenizer(text, add_special_tokens=add_special_tokens, verbose=False)["input_ids"]


def continuing_ids(tokenizer: Any, text: str) -> list[int]:
    """Returns the tokens of a text that follows other text, so without the space that some tokenizers put first."""
    mark = "\ue000"  # A private-use character, which no vocabulary joins to what follows it.
    before, whole = token_ids(tokenizer, mark), token_ids(tokenizer, mark + text)
    return whole[len(before) :] if whole[: len(before)] == before else token_ids(tokenizer, text)


def opening_tokens(tokenizer: Any) -> list[int]:
    """Returns the special tokens that the tokenizer puts before a text, without those it puts after."""
    whole = token_ids(tokenizer, "a", add_special_tokens=True)
    return whole[: whole.index(token_ids(tokenizer, "a")[0])]


def fit(encode: Callable[[str], list[int]], prompt: str, limit: int) -> tuple[list[int], bool]:
    """Returns at most `limit` tokens, and whether the prompt had to be cut. The template around it is never cut."""
    ids = encode(prompt)
    if len(ids) <= limit:
        return ids, False
    # Token counts do not quite rise with length. Over a power of two, prompts that start alike are still cut alike.
    lengths = range((1 << len(prompt).bit_length()) - 1)
    kept = bisect_right(lengths, limit, key=lambda length: len(encode(prompt[:length]))) - 1
    if kept < 1:
        raise BoardError(
            "The template leaves no room for a prompt.", Remedy("Raise {max_tokens} or shorten the template.")
        )
    return encode(prompt[:kept]), True


def token_windows(text: str, tokenizer: Any, input_length: Callable[[str], int], limit: int) -> Windows:
    """Returns windows whose `input_length`, which counts the template's tokens too, is within the limit."""
    if input_length(text) <= limit:
        return Windows((text,))
    room = limit - input_length("")
    return WindowSplitter(text, _cuts(text, tokenizer), room, lambda window: input_length(window) <= limit).split()


def _cuts(text: str, tokenizer: Any) -> Sequence[int]:
    if not tokenizer.is_fast:  # Such a tokenizer cannot say where its tokens lie, so the cuts go between characters.
        return range(len(text) + 1)
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    return [0, *accumulate((end for _, end in offsets[:-1]), max), len(text)]
