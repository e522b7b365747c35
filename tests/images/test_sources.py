"""Images as Python users hold them, one at a time or as a live source."""

import io

import numpy as np
import pytest
import torch

from ctpt import Classifier
from ctpt.errors import ImageError, InputError
from ctpt.images.decode import as_sources, decode
from ctpt.images.loader import ReadAhead, load_batches
from ctpt.images.views import ViewMaker
from support import CLASSES, picture, save_picture

MAKER = ViewMaker(32, 1, False, 0)
PIXELS = np.array(picture(0))
TENSOR = torch.tensor(PIXELS).permute(2, 0, 1)


def png():
    picture(0).save(buffer := io.BytesIO(), "PNG")
    return buffer


def digests(images, size=4):
    return [[plan.digest for plan in batch] for batch in load_batches(images, MAKER, size)]


FORMS = {
    "array": PIXELS,
    "int64": PIXELS.astype(int),
    "uint16": PIXELS.astype(np.uint16) * 257,
    "float": PIXELS / 255,
    "float to 255": PIXELS.astype(np.float32),
    "channels first": PIXELS.transpose(2, 0, 1),
    "reversed": PIXELS[..., ::-1].copy()[..., ::-1],
    "opaque": np.array(picture(0).convert("RGBA")),
    "tensor": TENSOR,
    "channels last": torch.tensor(PIXELS),
    "half": (TENSOR / 255).half(),
    "with a gradient": (TENSOR / 255).requires_grad_(),
    "batch of one": TENSOR[None],
    "bytes": png().getvalue(),
    "bytearray": bytearray(png().getvalue()),
    "file": png(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_pixels(form):
    ((expected,),) = digests(picture(0))
    assert digests(FORMS[form]) == [[expected]]
    assert digests([FORMS[form]] * 2) == [[expected] * 2]


def test_grey_arrays():
    grey = np.array(picture(0).convert("L"))
    for source in (grey, grey[..., None], torch.tensor(grey)[None] / 255):
        assert (np.array(decode(source)) == grey[..., None]).all()


def test_batches_and_arrays_of_paths_are_several_images(tmp_path):
    paths = [str(save_picture(tmp_path / f"{i}.png", i)) for i in range(3)]
    batch = np.stack([picture(i) for i in range(3)])
    for images in (batch, torch.tensor(batch).permute(0, 3, 1, 2) / 255, np.array(paths)):
        assert len(list(as_sources(images))) == 3
        assert digests(images) == digests(paths)


def test_an_open_file_stays_open_and_is_named(tmp_path):
    with save_picture(tmp_path / "a.png", 0).open("rb") as file:
        assert digests(file) == digests(picture(0))
        assert not file.closed
    (tmp_path / "b.png").write_text("<html>")
    with (tmp_path / "b.png").open("rb") as file, pytest.raises(ImageError, match=r"b\.png: it is"):
        decode(file)
    with (tmp_path / "a.png").open() as file, pytest.raises(InputError, match="'rb'"):
        digests(file)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((TENSOR / 255 - 0.45) / 0.27, "looks normalised"),
        (TENSOR / 127.5 - 1, "looks normalised"),
        (1 + TENSOR / 255, "looks normalised"),
        (PIXELS - 120.0, "looks normalised"),
        (TENSOR * torch.nan, "finite"),
        (np.zeros((5, 8, 8)), r"got \[5, 8, 8\]"),
        (np.zeros((0, 8, 3)), r"got \[0, 8, 3\]"),
        ([torch.zeros(2, 3, 8, 8)], r"got \[2, 3, 8, 8\]"),
        (None, "got NoneType"),
    ],
)
def test_what_is_no_image_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        digests(source)


def frames(count, log):
    """A camera that reuses its buffer."""
    buffer = np.empty_like(PIXELS)
    for seed in range(count):
        buffer[:] = picture(seed)
        log.append("frame")
        yield buffer


def test_a_live_source_gets_each_answer_before_its_next_frame(vit):
    classifier, log, answers = Classifier(CLASSES, vit, "zeroshot"), [], []
    for answer in classifier.stream(frames(3, log)):
        log.append("answer")
        answers.append(answer.confidence)
    assert log == ["frame", "answer"] * 3
    expected = classifier.predict([picture(seed) for seed in range(3)])
    assert answers == pytest.approx([answer.confidence for answer in expected], abs=1e-4)


@pytest.mark.parametrize(("busy", "size", "read"), [(0, 4, 8), (1, 4, 8), (2, 1, 2), (2, 4, 4)])
def test_decoding_takes_turns_with_a_model_that_has_every_core(busy, size, read, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    source = iter([picture(seed) for seed in range(9)])
    batches = load_batches(source, MAKER, size, busy_cores=busy)
    assert len(next(batches)) == size
    assert len(list(source)) == 9 - read


def test_lists_and_generators_that_may_be_read_ahead_get_full_batches():
    expected = digests([picture(seed) for seed in range(9)])
    assert list(map(len, expected)) == [4, 4, 1]
    assert digests(ReadAhead(frames(9, []))) == expected
