"""Every trial that the studies ask for, from one pass over a data set's images."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from ctpt.calibration.scores import Scores
from ctpt.methods.losses import atfd
from ctpt.paper.trials import Lab, Trial
from ctpt.split import Split

Row = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """A data set to study."""

    title: str
    split: Split
    name: str = ""  # decides the paper's λ and AugMix
    as_stored: bool = False


@dataclass
class Outcome:
    lam: float
    scores: Scores = field(default_factory=Scores)
    atfd_sum: float = 0.0
    log_probs: list[np.ndarray] = field(default_factory=list)  # parts [B, C], where asked for
    features: np.ndarray | None = None  # [C, D] for the first image, where asked for


@dataclass(frozen=True)
class Needs:
    """The trials to score, those whose log-probabilities to keep, and those to embed."""

    scores: Collection[Trial] = ()
    log_probs: Collection[Trial] = ()
    features: Collection[Trial] = ()

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(
            *([*a, *b] for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def trials(self) -> list[Trial]:
        return list(dict.fromkeys([*self.scores, *self.log_probs, *self.features]))


@dataclass(frozen=True)
class Measured:
    subject: Subject
    outcomes: dict[Trial, Outcome]

    @property
    def labels(self) -> np.ndarray:
        return np.array([label for _, label in self.subject.split.samples])

    @property
    def heading(self) -> str:
        return f"{self.subject.title}, {len(self.subject.split.samples):,} images"

    def row(self, trial: Trial) -> Row:
        """The trial's numbers, with accuracy and ECE in percent."""
        outcome = self.outcomes[trial]
        summary = outcome.scores.summary()
        return {
            "dataset": self.subject.title,
            "method": trial.method,
            "prompt": trial.prompt,
            "lambda": outcome.lam,
            **{name: summary[name] for name in ("n", "accuracy", "ece")},
            "atfd": outcome.atfd_sum / summary["n"],
        }


def measure(subject: Subject, needs: Needs, model: dict[str, Any]) -> Measured:
    """`model` holds arguments of `Classifier`. Only centre crops are encoded if nothing tunes."""
    tunes = any(trial.method != "zeroshot" for trial in needs.trials)
    lab = Lab(subject.split.classes, subject.name, method="tpt" if tunes else "zeroshot", **model)
    measured = Measured(subject, {t: Outcome(lab.settings_of(t).lam) for t in needs.trials})
    scored = dict.fromkeys([*needs.scores, *needs.log_probs])
    labels, done = measured.labels, 0
    paths = [path for path, _ in subject.split.samples]
    for views in lab.chunks(paths if scored else paths[:1], subject.as_stored):
        for trial in tqdm(scored, subject.title, leave=False, unit="trial"):
            outcome = measured.outcomes[trial]
            log_probs, dispersions = lab.answer(trial, views)
            outcome.scores.add(log_probs.numpy(), labels[done : done + len(views)])
            outcome.atfd_sum += float(dispersions.double().sum())
            if trial in needs.log_probs:
                outcome.log_probs.append(log_probs.numpy())
        for trial in needs.features if done == 0 else ():
            measured.outcomes[trial].features = lab.class_features(trial, views[:1]).numpy()
        done += len(views)
    return measured


def dispersions(classes: list[str], prompts: list[str], model: dict[str, Any]) -> list[float]:
    """The ATFD of each prompt, which takes neither images nor labels."""
    lab = Lab(classes, method="zeroshot", **model)
    trials = [Trial("zeroshot", prompt) for prompt in prompts]
    for trial in trials:
        lab.settings_of(trial)
    return [float(atfd(lab.class_features(t))) for t in tqdm(trials, leave=False, unit="prompt")]
