"""Every trial that the studies ask for, from one pass over a data set's images."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ctpt.calibration.scores import Scores
from ctpt.errors import ImageError
from ctpt.images.cache import cache_folder
from ctpt.images.encoder import Encoder, readable_part
from ctpt.methods.losses import atfd
from ctpt.methods.predictor import written_prompts
from ctpt.methods.registry import resolve
from ctpt.model.backbone import Backbone
from ctpt.paper.trials import Trial, feature_chunks
from ctpt.prediction import class_list
from ctpt.progress import progress
from ctpt.split import Split

type Record = dict[str, Any]


@dataclass(frozen=True)
class Dataset:
    """A data set to study."""

    title: str
    split: Split
    name: str = ""  # decides the paper's λ and AugMix
    as_stored: bool = False

    def readable(self, backbone: Backbone) -> tuple[Dataset, list[ImageError]]:
        """Without a user's unreadable images, and their errors. A benchmark's stop the study."""
        if self.as_stored:
            return self, []
        split, errors = readable_part(self.split, backbone)
        return replace(self, split=split), errors


@dataclass
class Outcome:
    lam: float
    scores: Scores = field(default_factory=Scores)
    atfd_sum: float = 0.0
    log_probs: list[np.ndarray] = field(default_factory=list)  # parts [B, C], where asked for
    features: np.ndarray | None = None  # [C, D] for the first image, where asked for


@dataclass(frozen=True)
class Requirements:
    """The trials to score, those whose log-probabilities to keep, and those to embed."""

    scores: Collection[Trial] = ()
    log_probs: Collection[Trial] = ()
    features: Collection[Trial] = ()

    def __add__(self, other: Requirements) -> Requirements:
        return Requirements(
            *([*a, *b] for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def trials(self) -> list[Trial]:
        return list(dict.fromkeys([*self.scores, *self.log_probs, *self.features]))


@dataclass(frozen=True)
class Measured:
    dataset: Dataset
    outcomes: dict[Trial, Outcome]

    @property
    def labels(self) -> np.ndarray:
        return np.array([label for _, label in self.dataset.split.samples])

    @property
    def heading(self) -> str:
        return f"{self.dataset.title}, {len(self.dataset.split.samples):,} images"

    def row(self, trial: Trial) -> Record:
        """The trial's numbers, with accuracy and ECE in percent."""
        outcome = self.outcomes[trial]
        summary = outcome.scores.summary()
        return {
            "dataset": self.dataset.title,
            "method": trial.method,
            "prompt": trial.prompt,
            "lambda": outcome.lam,
            **{name: summary[name] for name in ("n", "accuracy", "ece")},
            "atfd": outcome.atfd_sum / summary["n"],
        }


def measure(
    dataset: Dataset, requirements: Requirements, backbone: Backbone, options: dict[str, Any]
) -> Measured:
    """`options` are `views`, `seed` and `cache`. Only centre crops are encoded if nothing tunes."""
    classes, trials = class_list(dataset.split.classes), requirements.trials
    settings = {trial: trial.settings(dataset.name) for trial in trials}
    for each in settings.values():  # a bad prompt must not wait for the images
        written_prompts(backbone, classes, each)
    measured = Measured(dataset, {trial: Outcome(settings[trial].lam) for trial in trials})
    method = "tpt" if any(trial.method != "zeroshot" for trial in trials) else "zeroshot"
    views = resolve(method, dataset.name, options["seed"], views=options["views"])
    cache = cache_folder(options["cache"])
    encoder = Encoder(backbone, views.views, views.augmix, views.seed, cache)
    scored = dict.fromkeys([*requirements.scores, *requirements.log_probs])
    labels, done = measured.labels, 0
    paths = [path for path, _ in dataset.split.samples]
    for features in feature_chunks(encoder, paths if scored else paths[:1], dataset.as_stored):
        for trial in progress(scored, dataset.title, unit="trial"):
            outcome = measured.outcomes[trial]
            predictor = trial.predictor(backbone, classes, dataset.name, cache)
            log_probs, spreads = predictor.answer(features, {}).cpu()
            outcome.scores.add(log_probs.numpy(), labels[done : done + len(features)])
            outcome.atfd_sum += float(spreads.double().sum())
            if trial in requirements.log_probs:
                outcome.log_probs.append(log_probs.numpy())
        for trial in requirements.features if done == 0 else ():
            found = trial.predictor(backbone, classes, dataset.name).class_features(features[:1])
            measured.outcomes[trial].features = found[0, 0].cpu().numpy()
        done += len(features)
    return measured


def dispersions(classes: list[str], prompts: list[str], backbone: Backbone) -> list[float]:
    """The ATFD of each prompt, which takes neither images nor labels."""
    trials = (Trial("zeroshot", prompt) for prompt in progress(prompts, unit="prompt"))
    names = class_list(classes)
    return [float(atfd(trial.predictor(backbone, names).class_features())) for trial in trials]
