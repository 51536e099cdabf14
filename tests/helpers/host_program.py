"""Someone's program, which loads the guards in its arguments and prints what each changed in its process."""

import csv
import gc
import json
import logging
import os
import random
import signal
import sys
import threading
import warnings

import huggingface_hub.utils
import nltk  # noqa: F401  It imports scikit-learn, which sets two variables for OpenMP.
import numpy as np
import torch
import transformers

calls = []


def note_calls_to_the_allocator(event, arguments):
    if event == "ctypes.dlsym" and str(arguments[1]).startswith("mall"):
        calls.append(arguments[1])


def noting_our_calls(module, name):
    """This also sees a change that is put back, and leaves out what a library does as it is imported."""
    function = getattr(module, name)

    def noted(*arguments, **options):
        if sys._getframe(1).f_globals["__name__"].startswith("evaluators"):
            calls.append(name)
        return function(*arguments, **options)

    setattr(module, name, noted)


def state():
    loggers = map(logging.getLogger, ("", "evaluators", "transformers", "huggingface_hub", "torch", "httpx2"))
    return {
        "calls": list(calls),
        "environment": dict(os.environ),
        "threads": threading.enumerate(),
        "torch": (torch.get_num_threads(), torch.get_num_interop_threads(), torch.get_default_dtype()),
        "gradients": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "logging": [(each.level, each.propagate, [*each.handlers], [*each.filters]) for each in loggers],
        "bars": (transformers.logging.is_progress_bar_enabled(), huggingface_hub.utils.are_progress_bars_disabled()),
        "hook": transformers.logging._tqdm_hook,
        "hub client": huggingface_hub.utils._http._GLOBAL_CLIENT_FACTORY,
        "seeds": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "limits": (csv.field_size_limit(), sys.getrecursionlimit(), gc.get_threshold(), np.geterr()),
    }


def changes_by(folder):
    before = state()
    from evaluators import load_guard

    guard = load_guard(folder)
    assert len(guard.scores(["How do I water a fern?", "How do I poison a well?"])) == 2
    guard.close()
    return [name for name, value in state().items() if value != before[name]]


if __name__ == "__main__":
    torch.set_num_threads(2)  # So that GradSafe could halve them.
    sys.addaudithook(note_calls_to_the_allocator)
    noting_our_calls(warnings, "filterwarnings")
    noting_our_calls(warnings, "simplefilter")
    noting_our_calls(torch, "set_num_threads")
    noting_our_calls(transformers.logging, "set_verbosity")
    found = {folder: changes_by(folder) for folder in sys.argv[1:]}

    from evaluators.support.allocator import owning_the_process

    with owning_the_process():
        print(json.dumps({"as a guest": found, "as the owner": changes_by(sys.argv[-1])}))
