"""The prompts that go by a name: each benchmark's usual template, the seven and OpenAI's 80."""

lazy from open_clip import OPENAI_IMAGENET_TEMPLATES  # takes seconds to import

from ctpt.benchmarks import FINE_GRAINED, SHIFTS
from ctpt.checks import choose

TEMPLATE = "template"  # `template:EuroSAT` is that benchmark's, on any data
ENSEMBLES = ("seven", "eighty")

_GENERAL = "a photo of a {}."
_USUAL = dict.fromkeys((*FINE_GRAINED, *SHIFTS), _GENERAL) | {
    "OxfordPets": "a photo of a {}, a type of pet.",
    "OxfordFlowers": "a photo of a {}, a type of flower.",
    "FGVCAircraft": "a photo of a {}, a type of aircraft.",
    "Food101": "a photo of {}, a type of food.",
    "DescribableTextures": "{} texture.",
    "EuroSAT": "a centered satellite photo of {}.",
    "UCF101": "a photo of a person doing {}.",
}
_SEVEN = (
    "itap of a {}.",
    "a bad photo of the {}.",
    "a origami {}.",
    "a photo of the large {}.",
    "a {} in a video game.",
    "art of the {}.",
    "a photo of the small {}.",
)


def template_name(dataset: str) -> str:
    """The name of the data set's template that needs no data set beside it."""
    return f"{TEMPLATE}:{dataset}" if dataset in _USUAL else TEMPLATE


def templates_of(prompt: str) -> list[str]:
    """What a name stands for. Any other prompt stands for itself."""
    name, _, dataset = prompt.partition(":")
    if name == TEMPLATE:
        return [_USUAL[choose("benchmark", dataset, _USUAL)] if dataset else _GENERAL]
    if prompt == "eighty":
        return openai_templates()
    return list(_SEVEN) if prompt == "seven" else [prompt]


def openai_templates() -> list[str]:
    """Appendix A.3 prints 78 of them. It leaves out the two that end "in a video game"."""
    return [template("{}") for template in OPENAI_IMAGENET_TEMPLATES]
