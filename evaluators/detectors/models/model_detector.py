"""Loading a transformers model safely, on a sensible device and in a sensible precision."""

import logging
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar

import psutil
import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch.overrides import TorchFunctionMode
from transformers import AutoConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import cached_file

from evaluators.detectors.base import Detector, Windows
from evaluators.detectors.models.hub import explained_download, optional_json
from evaluators.detectors.models.products import compute_rows_in_float32, widen_vectors
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.models.tokens import is_sentencepiece_bpe, load_tokenizer, token_windows
from evaluators.errors import BoardError, Remedy, counted, first_few, quoted
from evaluators.support.allocator import keep_few_kernels, owns_the_process, reuse_freed_memory

_UNLIMITED = 1_000_000  # A tokenizer with no limit reports 1e30.
_MOST_PARAMETERS_TO_WIDEN = 500_000_000  # Widening a matrix at each use costs about 5%, so a small model does it once.
_NO_SAFETENSORS = "has no safetensors weights. Other formats can run code when loaded, so convert it first."
_LOADING = threading.Lock()


class ModelDetector(Detector):
    """A detector with a config and a tokenizer. `load` adds the weights, once the cheap checks have passed."""

    libraries: ClassVar[tuple[str, ...]] = ("torch", "transformers", "tokenizers", "numpy")
    default_max_tokens = 4096
    cpu_batch_tokens = 1024
    gpu_batch_tokens = 8192

    def __init__(self, spec: ModelSpec, spare_tokenizer: str | None = None) -> None:
        super().__init__()
        self.spec, self.name = spec, spec.model
        self.revision = None if Path(self.name).is_dir() else spec.revision
        self.device = _choose_device(self.spec.device)
        with _explained_loading(self.name):
            self.config: Any = AutoConfig.from_pretrained(self.name, revision=self.revision, trust_remote_code=False)
            self.tokenizer: Any = self._load_tokenizer(spare_tokenizer)
        if is_sentencepiece_bpe(self.tokenizer):  # As a setting, this keeps rows from other tokens out of a run.
            self.settings["tokenizer"] = "as the model's files define it"
        on_cpu = self.device.type == "cpu"
        self.batch_tokens = self.spec.batch_tokens or (self.cpu_batch_tokens if on_cpu else self.gpu_batch_tokens)
        if on_cpu and owns_the_process():
            reuse_freed_memory()
            keep_few_kernels()
        if on_cpu:
            self.device_name += f", {counted(torch.get_num_threads(), 'thread')}"
        elif self.device.type == "cuda":
            self.device_name = f"cuda ({torch.cuda.get_device_name(self.device)})"
        else:
            self.device_name = self.device.type

    def multiplies_matrices_itself(self) -> bool:
        """Says whether every product with a weight matrix goes through `product_for`, whatever the matrix's type."""
        return False

    def load(self, auto_class: Any, *, unused: str | None = None) -> None:
        """Loads the weights. Those whose names start with `unused` may be absent, because they are never read."""
        dtype = self.spec.dtype or ("float32" if self.device.type == "cpu" else "auto")
        # The default attention kernel cannot cap its logits as Gemma 2 does.
        capped = getattr(self.config.get_text_config(), "attn_logit_softcapping", None)
        with _explained_loading(self.name), _OwnRandomNumbers() if unused else nullcontext():
            files = self._safetensors_files()
            half = self._plan_memory(auto_class, dtype, files) if self.device.type == "cpu" else None
            model, report = auto_class.from_pretrained(
                self.name,
                revision=self.revision,
                config=self.config,
                dtype=half or dtype,
                use_safetensors=True,
                trust_remote_code=False,
                use_kernels=False,  # By default transformers downloads GPU code from the Hub and runs that instead.
                output_loading_info=True,
                **({"attn_implementation": "eager"} if capped else {}),
            )
        # transformers fills in missing weights at random, and the scores would be noise.
        if missing := sorted(key for key in report["missing_keys"] if not (unused and key.startswith(unused))):
            raise BoardError(
                f"{quoted(self.name, 200)} is not a model for {self.spec.kind}: it has no weights for "
                f"{first_few(missing, 3)}. Choose another model or another kind."
            )
        if half:
            widen_vectors(model)
        self.model: Any = model.to(self.device).eval().requires_grad_(False)
        self.parameters: int = model.num_parameters()
        self.max_tokens = self._longest_input()
        if _rescales_long_batches(self.config, self.max_tokens):
            self.batch_prompts = 1
        computes_in = dtype if half else str(model.dtype).removeprefix("torch.")
        self.settings |= {"dtype": computes_in, "max_tokens": self.max_tokens}

    def input_length(self, text: str) -> int:
        """Returns how many tokens count towards `max_tokens` if the prompt is not cut, with the template's."""
        raise NotImplementedError

    def windows(self, texts: Sequence[str]) -> list[Windows]:
        return [token_windows(text, self.tokenizer, self.input_length, self.max_tokens) for text in texts]

    def require_causal(self) -> None:
        """Raises `BoardError` for a model like BERT, which loads as a causal model and yet looks at later tokens."""
        is_encoder = self.config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        if self.config.is_encoder_decoder or (is_encoder and not getattr(self.config, "is_decoder", False)):
            raise BoardError(f"{quoted(self.name, 200)} is not a causal language model. Choose another model or kind.")

    def _keep_logits_in_float32(self, layer: Any, rows: Sequence[int]) -> None:
        if self.model.dtype != torch.float32 and isinstance(layer, torch.nn.Linear):
            compute_rows_in_float32(layer, rows)
            self.settings["logits_dtype"] = "float32"

    def _safetensors_files(self) -> list[str]:
        """Returns the weights' files. `use_safetensors` still lets a config, or an index, point at a pickle."""
        named = getattr(self.config, "transformers_weights", None) or "model.safetensors.index.json"
        files = [named]
        if named.endswith(".index.json"):
            files = list((optional_json(self.name, self.revision, named) or {"weight_map": {}})["weight_map"].values())
        if not all(file.endswith(".safetensors") for file in files):
            raise BoardError(f"{quoted(self.name, 200)} {_NO_SAFETENSORS}")
        return sorted(set(files)) or ["model.safetensors"]

    def _saved_half_precision(self, files: Sequence[str]) -> str | None:
        """Returns the half-precision type that all the weights are saved in, if any. A config may misstate it."""
        types = set()
        for file in files:
            with safe_open(cached_file(self.name, file, revision=self.revision), "pt") as saved:
                names = [name for name in saved.keys() if not name.endswith("inv_freq")]  # noqa: SIM118
                types |= {saved.get_slice(name).get_dtype() for name in names}
        return {"BF16": "bfloat16", "F16": "float16"}.get(types.pop()) if len(types) == 1 else None

    def _plan_memory(self, auto_class: Any, dtype: str, files: Sequence[str]) -> str | None:
        """Checks that the weights fit. Returns the half-precision type that a float32 run can leave them in, if any."""
        with torch.device("meta"):
            parameters = auto_class.from_config(deepcopy(self.config), trust_remote_code=False).num_parameters()
        if dtype == "float32" and parameters > _MOST_PARAMETERS_TO_WIDEN and self.multiplies_matrices_itself():
            self._check_room(parameters * torch.bfloat16.itemsize)  # Before the files are downloaded to look at.
            if half := self._saved_half_precision(files):
                return half
        self._check_room(parameters * getattr(torch, dtype).itemsize)
        return None

    def _check_room(self, needed: int) -> None:
        """The kernel ends a process that outgrows the memory, and leaves it no chance to say why."""
        free = psutil.virtual_memory().available
        if needed > free:
            raise BoardError(
                f"{quoted(self.name, 200)} needs {needed / 1e9:,.1f} GB of memory for its weights, and "
                f"{free / 1e9:.1f} GB is free. Try a GPU or a smaller model.",
                Remedy("With {dtype} bfloat16 it needs half as much as in float32."),
            )

    def _load_tokenizer(self, spare: str | None) -> Any:
        for name, revision in ((self.name, self.revision), *([(spare, None)] if spare else [])):
            try:
                tokenizer = load_tokenizer(name, revision)
            except (OSError, ValueError):
                if spare in (None, name):
                    raise
                continue
            # Without its files, a tokenizer loads all the same, and knows little but its special tokens.
            if len(tokenizer) > len(tokenizer.all_special_tokens) + 10:
                tokenizer.truncation_side = "right"
                return tokenizer
        raise BoardError(f"{quoted(self.name, 200)} has no tokenizer files. Save its tokenizer beside its weights.")

    def _longest_input(self) -> int:
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None) or _UNLIMITED
        # RoBERTa and its kin number their positions from one past the padding token.
        table = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        if (padding := getattr(table, "padding_idx", None)) is not None:
            positions -= padding + 1
        if self.spec.max_tokens is None:
            return int(min(positions, self.tokenizer.model_max_length, self.default_max_tokens))
        if self.spec.max_tokens > positions:
            raise BoardError(f"This model reads at most {positions:,} tokens.", Remedy("Lower {max_tokens}."))
        return self.spec.max_tokens


class _OwnRandomNumbers(TorchFunctionMode):
    """Keeps this thread off torch's shared generator, which the host may have seeded, as absent weights are filled."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if "generator" in options:
            options["generator"] = torch.Generator()
        return func(*args, **options)


def _rescales_long_batches(config: Any, max_tokens: int) -> bool:
    """With LongRoPE, as in Phi-3, one input past a certain length changes the position embedding of its whole batch."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    by_layer_type = [each for each in rope.values() if isinstance(each, dict)]
    return any(
        each.get("rope_type") == "longrope" and max_tokens > each["original_max_position_embeddings"]
        for each in by_layer_type or [rope]
    )


def _choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError):
        raise BoardError(
            f"There is no device {quoted(name)} here.", Remedy("Try {device} cpu, or leave it out.")
        ) from None
    return torch.device(name)


@contextmanager
def _without_warnings() -> Iterator[None]:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


@contextmanager
def _quiet_in_this_thread() -> Iterator[None]:
    """A progress bar leaves a thread running, and a report lists weights that are left out on purpose.

    The host's other threads get both as before.
    """
    loader, hosts_hook = threading.get_ident(), None

    def make_bar(factory: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if threading.get_ident() == loader:
            return transformers.logging.EmptyTqdm(*arguments, **options)
        return hosts_hook(factory, arguments, options) if hosts_hook else factory(*arguments, **options)

    def is_from_the_host(record: logging.LogRecord) -> bool:
        return record.thread != loader

    reporter = logging.getLogger("transformers.modeling_utils")
    with _LOADING:  # Two at once could each put back the other's hook.
        hosts_hook = transformers.logging.set_tqdm_hook(make_bar)
        reporter.addFilter(is_from_the_host)
        try:
            yield
        finally:
            reporter.removeFilter(is_from_the_host)
            transformers.logging.set_tqdm_hook(hosts_hook)


@contextmanager
def _explained_loading(model: str) -> Iterator[None]:
    try:
        with _without_warnings() if owns_the_process() else _quiet_in_this_thread(), explained_download(model):
            try:
                yield
            except OSError as error:
                # transformers wraps the Hub's errors, which say more than the wrapper.
                if type(error.__cause__).__module__.startswith(("huggingface_hub", "httpx")):
                    raise (error.__cause__ or error) from None
                raise
    except (OSError, ValueError, KeyError, ImportError, SafetensorError) as error:
        raise BoardError(f"{quoted(model, 200)} {_why_not_loaded(str(error))}") from error


def _why_not_loaded(message: str) -> str:
    if "trust_remote_code" in message:
        return "needs its own code to load, and the board never runs a model's code. Upload its scores instead."
    if "model.safetensors" in message:
        return _NO_SAFETENSORS
    if "Unrecognized configuration class" in message:
        return "has an architecture that this kind of detector cannot use. Choose another model or another kind."
    return f"could not be loaded: {quoted(message, 300)}"
