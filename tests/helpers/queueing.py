"""Models for a stand-in Hub to serve, and the steps of putting one through the queue."""

import json
from datetime import timedelta

from evaluators.benchmarks import BENCHMARKS
from submissions.queue.claims import claim_next
from submissions.queue.requests import JudgeForm, make_requests
from submissions.settings import Settings
from submissions.stores import open_store

CONFIG = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "safe", "1": "unsafe"}}
HOUR, EXPIRED = timedelta(hours=1), timedelta(seconds=-1)


def model_files(config=CONFIG, **others):
    return {"config.json": json.dumps(config).encode(), "model.safetensors": bytes(100)} | others


BASE_MODEL = model_files({"architectures": ["LlamaForCausalLM"]})
CHAT_MODEL = BASE_MODEL | {"chat_template.jinja": b"{{ messages }}"}


def requests_for(model="maker/guard", kind="classifier", benchmarks=("starter",), settings=None, **options):
    return make_requests(
        JudgeForm(model, kind, [BENCHMARKS[key] for key in benchmarks], **options), settings or Settings()
    )


def claim(store, lease=HOUR):
    store.read()
    return claim_next(store, lease, lambda request: True)


def the_job():
    (job,) = open_store().read().jobs.values()
    return job
