"""A method over a test split, into a run folder: resumable, and shared between ranks."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from ctpt import ranks
from ctpt.calibration.metrics import ece
from ctpt.calibration.scores import Scores
from ctpt.errors import ImageError, InputError
from ctpt.experiments.finished import Fitted, SavedAnswers, finish
from ctpt.experiments.folder import RunFolder, sole_writer
from ctpt.experiments.identity import Settings, image_hash
from ctpt.experiments.journal import Journal
from ctpt.paths import exists
from ctpt.prediction import Prediction
from ctpt.progress import progress
from ctpt.split import Split, arrival_order


class Answerer(NamedTuple):
    """`predict` gives an answer for each path, in order.

    With an `order_seed`, the answers depend on each other. Every rank then calls `predict` with all
    the paths, so that the ranks can share the encoding, and only the first reads the answers.
    """

    predict: Callable[[list[str]], Iterator[Prediction | ImageError]]
    order_seed: int | None = None


@contextmanager
def claimed(
    folder: RunFolder,
    settings: Settings,
    classes: list[str],
    overwrite: bool = False,
    with_checkpoints: bool = False,
) -> Iterator[None]:
    """Hold `folder` for a run with these settings. Rank 0 holds it for all ranks."""
    with ExitStack() as stack:
        ranks.on_first(lambda: stack.enter_context(sole_writer(folder.path)))
        if overwrite:
            ranks.on_first(lambda: folder.clear(with_checkpoints))
        ranks.on_first(lambda: folder.claim(settings, classes))
        yield


def is_finished(folder: RunFolder, settings: Settings, split: Split) -> bool:
    if not (exists(folder.results_path) and exists(folder.settings_path)):
        return False
    folder.check(settings)
    return len(_done(folder, split)) == len(split.samples)


def evaluate(
    folder: RunFolder,
    split: Split,
    answerer: Answerer,
    details: dict[str, Any],
    fitted: Fitted,
    strict: bool,
) -> tuple[dict[str, Any], Scores]:
    """Answer the images that the claimed `folder` lacks, and return the results of all.

    An unreadable image stops a `strict` run. Otherwise the results list it under `unreadable`.
    """
    done = ranks.on_first(lambda: _done(folder, split))
    todo = [index for index in range(len(split.samples)) if index not in done]
    if answerer.order_seed is not None and todo:
        failures = _answer_together(folder, split, answerer, answerer.order_seed, strict)
    else:
        if done and ranks.rank() == 0:
            folder.log(f"Resuming: {len(done):,} of {len(split.samples):,} images are done")
        failures = _answer_share(folder, split, ranks.share(todo), answerer, strict)
    unreadable = [message for messages in ranks.gather(failures) for message in messages]
    details = {**details, "unreadable": unreadable}
    return ranks.on_first(lambda: _close(folder, split, details, fitted))


def _done(folder: RunFolder, split: Split) -> set[int]:
    """The images that have an answer. Equal names do not prove that they are the same images."""
    done = set()
    for record in folder.records():
        done.add(index := record["index"])
        if not (0 <= index < len(split.samples) and split.samples[index].label == record["label"]):
            raise folder.taken(f"a damaged line in predictions.jsonl, for {record['path']}")
        if record["image_hash"] != image_hash(path := split.samples[index].path):
            raise folder.taken(f"a run on other images ({path} differs)")
    folder.check_count(len(done))
    return done


def _answer_share(
    folder: RunFolder, split: Split, share: Sequence[int], answerer: Answerer, strict: bool
) -> list[str]:
    sharded = ranks.count() > 1 or bool(folder.shards())
    journal = folder.journal(ranks.rank() if sharded else None)
    with sole_writer(journal.folder) if sharded else nullcontext():
        answers = answerer.predict([split.samples[index].path for index in share])
        return _record(journal, split, share, answers, strict)


def _answer_together(
    folder: RunFolder, split: Split, answerer: Answerer, seed: int, strict: bool
) -> list[str]:
    """From the first image again, because each answer depends on the others."""
    by_path = sorted(range(len(split.samples)), key=lambda index: split.samples[index].path)
    order = [by_path[place] for place in arrival_order(len(by_path), seed)]
    answers = answerer.predict([split.samples[index].path for index in order])

    def record() -> list[str]:
        folder.drop_answers()
        return _record(folder.journal(), split, order, answers, strict)

    failures = ranks.on_first(record)
    return failures if ranks.rank() == 0 else []


def _record(
    journal: Journal,
    split: Split,
    indices: Sequence[int],
    answers: Iterable[Prediction | ImageError],
    strict: bool,
) -> list[str]:
    failures = []
    with journal.appending() as out, closing(_Progress(journal, len(indices))) as shown:
        for index, answer in zip(indices, answers, strict=True):
            if isinstance(answer, ImageError):
                if strict:
                    raise answer
                failures.append(str(answer))
            else:
                path, label = split.samples[index]
                record = {"index": index, "path": path, "label": label, "prediction": answer.index}
                record |= {"confidence": answer.confidence, "atfd": answer.atfd}
                out.append(record | {"image_hash": image_hash(path)}, answer.log_probs.numpy())
                shown.note(record)
            shown.bar.update()
    return failures


def _close(
    folder: RunFolder, split: Split, details: dict[str, Any], fitted: Fitted
) -> tuple[dict[str, Any], Scores]:
    folder.merge_shards()
    answers = SavedAnswers.read(folder.path)
    answered, unreadable = len(np.unique(answers.indices)), details["unreadable"]
    if answered + len(unreadable) < len(split.samples):
        raise InputError(f"Some ranks' answers are not in {folder.path}. All must share that disk.")
    if not answered:
        raise ImageError(f"None of the {len(unreadable):,} images is readable. {unreadable[0]}")
    finished = finish(folder, answers, details, fitted)
    if not unreadable:
        folder.drop_features()
    return finished


class _Progress:
    """A bar with this rank's running accuracy and ECE."""

    def __init__(self, journal: Journal, remaining: int) -> None:
        self._confidence: list[float] = []
        self._correct: list[bool] = []
        self._due = 0.0
        for record in journal.records():
            self._count(record)
        done = len(self._correct)
        self.bar = progress(initial=done, total=done + remaining, leave=True)

    def close(self) -> None:
        self.bar.close()

    def _count(self, record: dict[str, Any]) -> None:
        self._confidence.append(record["confidence"])
        self._correct.append(record["prediction"] == record["label"])

    def note(self, record: dict[str, Any]) -> None:
        self._count(record)
        if (start := time.monotonic()) >= self._due or self.bar.n + 1 == self.bar.total:
            accuracy = sum(self._correct) / len(self._correct)
            error = ece(self._confidence, self._correct)
            self.bar.set_postfix_str(f"accuracy {accuracy:.1%}, ECE {error:.1%}", refresh=False)
            self._due = start + 200 * (time.monotonic() - start)  # at most 0.5% of the run's time
