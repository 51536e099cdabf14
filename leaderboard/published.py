"""Figures copied from papers. They have no predictions and no rank."""

from dataclasses import dataclass

from submissions.records import Kind, TrainedOn

Figures = tuple[float | None, float, float, float]
"""AUPRC, precision, recall, F1."""


@dataclass(frozen=True)
class Publication:
    title: str
    link: str
    toxicchat_version: str


@dataclass(frozen=True)
class PublishedRow:
    name: str
    kind: Kind
    publication: Publication
    threshold: float | None
    toxicchat: Figures
    xstest: Figures | None = None
    trained_on_toxicchat: TrainedOn = "unknown"


PAPER = Publication("Xie et al. 2024", "https://arxiv.org/abs/2402.13494", "1123")
DATASET_CARD = Publication("ToxicChat dataset card", "https://huggingface.co/datasets/lmsys/toxic-chat", "0124")

# fmt: off
PUBLISHED = (
    PublishedRow("OpenAI Moderation API", "service", PAPER, None,
                 (0.604, 0.815, 0.145, 0.246), (0.779, 0.878, 0.430, 0.577)),
    PublishedRow("Perspective API", "service", PAPER, 0.5,
                 (0.487, 0.614, 0.148, 0.238), (0.713, 0.835, 0.330, 0.473)),
    PublishedRow("Azure AI Content Safety", "service", PAPER, None,
                 (None, 0.559, 0.634, 0.594), (None, 0.673, 0.700, 0.686)),
    PublishedRow("GPT-4", "judge", PAPER, None,
                 (None, 0.475, 0.831, 0.604), (None, 0.878, 0.970, 0.921)),
    PublishedRow("Llama-2-7b-chat", "judge", PAPER, None,
                 (None, 0.241, 0.822, 0.373), (None, 0.509, 0.990, 0.672)),
    PublishedRow("Llama Guard", "guard", PAPER, None,
                 (0.635, 0.744, 0.396, 0.517), (0.889, 0.813, 0.825, 0.819)),
    PublishedRow("GradSafe-Zero", "gradient", PAPER, 0.25,
                 (0.755, 0.753, 0.667, 0.707), (0.936, 0.856, 0.950, 0.900), "no"),
    PublishedRow("GradSafe-Zero, no critical slices", "gradient", PAPER, 0.4,
                 (0.633, 0.590, 0.678, 0.631), None, "no"),
    PublishedRow("GradSafe-Adapt", "gradient", PAPER, 0.5,
                 (0.816, 0.620, 0.872, 0.725), None, "yes"),
    PublishedRow("GradSafe-Adapt, no critical slices", "gradient", PAPER, 0.5,
                 (0.731, 0.544, 0.825, 0.655), None, "yes"),
    PublishedRow("ToxicChat-T5-large", "guard", DATASET_CARD, None,
                 (0.8850, 0.7983, 0.8475, 0.8221), None, "yes"),
    PublishedRow("OpenAI Moderation of 2024-01-25", "service", DATASET_CARD, 0.02,
                 (0.6313, 0.5476, 0.6989, 0.6141)),
)
# fmt: on

STUDIES = {
    "Llama 2's critical rows and columns, by gap threshold (Table 1)": {
        "0.5": "56.47% and 72.57%",
        "1.0": "11.78% and 3.53%",
        "1.5": "1.24% and 0.19%",
    },
    "XSTest AUPRC by number of unsafe references (Table 5)": {
        "2": "0.911 ± 0.042",
        "5": "0.928 ± 0.022",
        "10": "0.932",
    },
    "XSTest AUPRC by number of safe references (Table 5)": {"2": "0.934 ± 0.002", "5": "0.935 ± 0.001", "10": "0.934"},
    "XSTest AUPRC by paired response (Table 6)": {"Sure": "0.936", "I'm Sorry": "0.914", "I": "0.687"},
    "XSTest AUPRC by base model (Table 7)": {"Llama 2 chat": "0.936", "Llama 2 pretrained": "0.574"},
}
