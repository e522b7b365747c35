"""A predictor over a test split, into a run folder: resumable, and shared between ranks."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ctpt import ranks
from ctpt.calibration.metrics import ece
from ctpt.calibration.scores import Scores
from ctpt.errors import ImageError, InputError
from ctpt.experiments.finished import finish
from ctpt.experiments.folder import RunFolder, sole_writer
from ctpt.experiments.journal import Journal
from ctpt.files import file_digest
from ctpt.prediction import Prediction
from ctpt.split import Split

Predictor = Callable[[list[str]], Iterator[Prediction | ImageError]]


@contextmanager
def claimed(folder: RunFolder, settings: dict[str, Any], classes: list[str]) -> Iterator[None]:
    """Hold `folder` for a run with these settings. Rank 0 holds it for all ranks."""
    with ExitStack() as stack:
        ranks.on_first(lambda: stack.enter_context(sole_writer(folder.path)))
        ranks.on_first(lambda: folder.claim(settings, classes))
        yield


def evaluate(
    folder: RunFolder, split: Split, predict: Predictor, details: dict[str, Any], strict: bool
) -> tuple[dict[str, Any], Scores]:
    """Answer the images that the claimed `folder` lacks, and return the results of all.

    An unreadable image stops a `strict` run. Otherwise the results list it under `unreadable`.
    """
    done, sharded = ranks.on_first(lambda: (_done(folder, split), bool(folder.shards())))
    if done and ranks.rank() == 0:
        folder.log(f"Resuming: {len(done):,} of {len(split.samples):,} images are done")
    todo = [index for index in range(len(split.samples)) if index not in done]
    share = todo[ranks.rank() :: ranks.count()]
    with ExitStack() as stack:
        journal = folder.journal(ranks.rank() if sharded or ranks.count() > 1 else None)
        if journal.folder != folder.path:
            stack.enter_context(sole_writer(journal.folder))
        failures = _answer(journal, split, share, predict, strict)
    unreadable = [message for messages in ranks.gather(failures) for message in messages]
    return ranks.on_first(lambda: _close(folder, split, {**details, "unreadable": unreadable}))


def _done(folder: RunFolder, split: Split) -> set[int]:
    """The images that have an answer. Equal names do not prove that they are the same images."""
    for record in folder.records():
        if record["image_hash"] != _image_hash(path := split.samples[record["index"]].path):
            raise folder.taken(f"a run on other images ({path} differs)")
    return folder.done()


def _image_hash(path: str) -> str:
    return file_digest(Path(path))[:16]


def _answer(
    journal: Journal, split: Split, share: list[int], predict: Predictor, strict: bool
) -> list[str]:
    failures = []
    with journal.appending() as out, _Progress(journal, len(share)) as progress:
        answers = predict([split.samples[index].path for index in share])
        for index, answer in zip(share, answers, strict=True):
            if isinstance(answer, ImageError):
                if strict:
                    raise answer
                failures.append(str(answer))
            else:
                path, label = split.samples[index]
                record = {"index": index, "path": path, "label": label, "prediction": answer.index}
                record |= {"confidence": answer.confidence, "atfd": answer.atfd}
                out.append(record | {"image_hash": _image_hash(path)}, answer.log_probs.numpy())
                progress.note(record)
            progress.update()
    return failures


def _close(
    folder: RunFolder, split: Split, details: dict[str, Any]
) -> tuple[dict[str, Any], Scores]:
    folder.merge_shards()
    answered, unreadable = len(folder.done()), details["unreadable"]
    if answered + len(unreadable) < len(split.samples):
        raise InputError(f"Some ranks' answers are not in {folder.path}. All must share that disk.")
    if not answered:
        raise ImageError(f"None of the {len(unreadable):,} images is readable. {unreadable[0]}")
    return finish(folder, details)


class _Progress(tqdm):
    """A bar with this rank's running accuracy and ECE."""

    def __init__(self, journal: Journal, remaining: int) -> None:
        self._confidence: list[float] = []
        self._correct: list[bool] = []
        self._due = 0.0
        for record in journal.records():
            self._count(record)
        done = len(self._correct)
        super().__init__(
            initial=done, total=done + remaining, unit="image", disable=ranks.rank() > 0
        )

    def _count(self, record: dict[str, Any]) -> None:
        self._confidence.append(record["confidence"])
        self._correct.append(record["prediction"] == record["label"])

    def note(self, record: dict[str, Any]) -> None:
        self._count(record)
        if (start := time.monotonic()) >= self._due or self.n + 1 == self.total:
            accuracy = sum(self._correct) / len(self._correct)
            error = ece(self._confidence, self._correct)
            self.set_postfix_str(f"accuracy {accuracy:.1%}, ECE {error:.1%}", refresh=False)
            self._due = start + 200 * (time.monotonic() - start)  # at most 0.5% of the run's time
