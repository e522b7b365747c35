"""Test-time tuning from a learned prompt, and the files that hold one."""

import os
from collections import OrderedDict
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.testing import assert_close

import literal
from ctpt import Classifier
from ctpt.errors import InputError, MissingError
from ctpt.model.checkpoint import Checkpoint, find_checkpoint
from ctpt.model.learned import LearnedPrompt
from support import CLASSES, picture, read_results, save_picture, tiny_clip
from support_training import train_args

META = {"linear1.weight": (3, 48), "linear1.bias": (3,), "linear2.weight": (128, 3)}


def noise(*shape, seed=0):
    return 0.05 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def cocoop_tensors():
    shapes = META | {"linear2.bias": (128,)}
    return {"ctx": noise(4, 128)} | {f"meta_net.{k}": 4 * noise(*v) for k, v in shapes.items()}


def save_as_coop(folder, tensors, epoch=5, **options):
    """With live optimiser and scheduler objects inside, as CoOp's files have."""
    optimiser = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1)
    scheduler = {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 5.0)}
    state = OrderedDict(tensors, token_prefix=torch.zeros(7, 1, 128))
    path = folder / "prompt_learner" / f"model.pth.tar-{epoch}"
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"state_dict": state, "epoch": epoch, "scheduler": scheduler}, path, **options)
    (path.parent / "checkpoint").write_text(f"{path.name}\n")
    return path


def literal_answer(vit, context, features, **settings):
    oracle = literal.LiteralCTPT(vit, CLASSES, **settings)
    oracle.initial_context = context
    return oracle.log_probs(features)


def shift(tensors, feature):
    w1, b1, w2, b2 = (tensors[f"meta_net.{name}"] for name in (*META, "linear2.bias"))
    return w2 @ (w1 @ feature + b1).relu() + b2


@pytest.mark.parametrize("zipped", [True, False])
def test_tuning_starts_from_coops_context(vit, tmp_path, zipped):
    context = noise(4, 128).half()
    path = save_as_coop(tmp_path, {"ctx": context}, _use_new_zipfile_serialization=zipped)
    features = literal.unit(noise(2, 20, 48))
    expected = torch.stack([literal_answer(vit, context.float(), views) for views in features])
    ours = Classifier(CLASSES, vit, "ctpt", checkpoint=path).log_probs(features)
    assert_close(ours, expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("meta_input", ["unit", "raw"])
@pytest.mark.parametrize("steps", [0, 2])
def test_cocoop_shifts_the_start_by_the_centre_view(vit, tmp_path, meta_input, steps):
    tensors, images = cocoop_tensors(), [save_picture(tmp_path / f"{i}.png", i) for i in (0, 1)]
    learned = LearnedPrompt.read(save_as_coop(tmp_path, tensors), meta_input=meta_input)
    classifier = Classifier(CLASSES, vit, "ctpt", checkpoint=learned, views=10, steps=steps)
    answers = zip(images, classifier.encode(images), classifier.predict(images), strict=True)
    for image, views, ours in answers:
        raw = vit.encode_image(literal.centre_view(Image.open(image), 32)[None])[0]
        start = tensors["ctx"] + shift(tensors, raw if meta_input == "raw" else views[0])
        expected = literal_answer(vit, start, views, steps=steps)
        assert_close(ours.log_probs, expected, atol=2e-3, rtol=0)


def test_reading_a_checkpoint_runs_nothing_that_it_names(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"state_dict": {"ctx": noise(4, 128)}, "scheduler": MakesFolder()}, "file.pt")
    assert_close(Checkpoint.read("file.pt").tensors["ctx"], noise(4, 128))
    assert not (tmp_path / "made").exists()
    torch.load("file.pt", weights_only=False)
    assert (tmp_path / "made").exists()


def test_a_folder_gives_the_epoch_or_the_best_or_the_latest(tmp_path):
    later, latest = (save_as_coop(tmp_path, {"ctx": noise(4, 128)}, epoch) for epoch in (9, 2))
    assert find_checkpoint(tmp_path) == find_checkpoint(latest.parent) == latest
    assert find_checkpoint(tmp_path, 9) == later
    with pytest.raises(MissingError, match=r"model.pth.tar-3.*holds model.pth.tar-2, model"):
        find_checkpoint(tmp_path, 3)
    best = later.rename(later.with_name("model-best.pth.tar"))
    assert find_checkpoint(tmp_path) == best


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"ctx": noise(4, 512)}, r"ctx is \[4, 512\], and should be \[4, 128\]"),
        ({"ctx": noise(3, 4, 128)}, r"should be \[5, 4, 128\]"),
        ({"ctx": noise(128)}, r"ctx is \[128\]"),
        ({"ctx": noise(4, 128) / 0}, "NaN"),
        ({"ctx": noise(4, 128), "meta_net.linear1.bias": noise(3)}, "linear1.weight is absent"),
        ({"ctx": noise(2, 128), "proj.weight": noise(128, 128)}, "is a MaPLe checkpoint"),
        ({"format": 99, "state_dict": {"ctx": noise(4, 128)}}, "format 99"),
        ({"weight": noise(4)}, "no learned prompt"),
        (noise(4, 128), "no learned prompt"),
        (b"<html>Quota exceeded</html>", "damaged"),
    ],
)
def test_a_wrong_file_is_named(vit, tmp_path, content, cause):
    path = tmp_path / "wrong.pt"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(InputError, match=rf"wrong\.pt.*{cause}"):
        Classifier(CLASSES, vit, "ctpt", checkpoint=path)


def test_a_missing_file_or_a_second_prompt_is_refused(vit):
    with pytest.raises(MissingError, match=r"absent\.pt"):
        Classifier(CLASSES, vit, checkpoint="absent.pt")
    with pytest.raises(InputError, match="one or the other"):
        Classifier(CLASSES, vit, prompt="a sketch of a", checkpoint="absent.pt")


def test_a_run_records_its_checkpoint_and_refuses_another(cli, run_args, tmp_path):
    path = save_as_coop(tmp_path / "a", cocoop_tensors())
    cli(*run_args, "--model-dir", tmp_path / "a", "--load-epoch", 5, "DATASET.LIMIT", 2)
    assert read_results(tmp_path / "out")["settings"]["checkpoint"] == Checkpoint.read(path).digest
    cli(*run_args, "TRAINER.CTPT.CHECKPOINT", path, "DATASET.LIMIT", 2)
    other = save_as_coop(tmp_path / "b", {"ctx": noise(4, 128)})
    refusal = cli(*run_args, "TRAINER.CTPT.CHECKPOINT", other, "DATASET.LIMIT", 2, status=1)
    assert "checkpoint was" in refusal.err


def test_predict_takes_a_checkpoint(cli, vit, weights, tmp_path):
    path = save_as_coop(tmp_path, {"ctx": noise(4, 128)})
    picture(0).save("a.png")
    flags = ["--backbone", weights, "--views", 4, "--checkpoint", path, "--json"]
    expected = Classifier(["cat", "dog"], vit, checkpoint=path, views=4).predict("a.png")[0]
    assert str(expected.confidence) in cli("predict", "a.png", "--classes", "cat,dog", *flags).out


def test_a_checkpoint_is_used_as_trained_unless_a_method_is_named(vit, tmp_path):
    path, views = save_as_coop(tmp_path, {"ctx": noise(4, 128)}), literal.unit(noise(1, 9, 48))
    expected = literal_answer(vit, noise(4, 128), views[0], steps=0)
    assert_close(
        Classifier(CLASSES, vit, checkpoint=path).log_probs(views)[0], expected, atol=1e-4, rtol=0
    )
    with pytest.raises(InputError, match="name a method"):
        Classifier(CLASSES, vit, checkpoint=path, steps=2)


def test_a_prompt_fits_only_the_weights_that_it_was_trained_on(cli, root, weights, vit):
    cli(*train_args(root, weights, "CoOpCTPT", "out"))
    other = tiny_clip(seed=1)
    save_file(other.state_dict(), weights.name)
    for backbone in (weights.name, other):
        with pytest.raises(InputError, match=r"was trained with tiny\.safetensors"):
            Classifier(CLASSES, backbone, checkpoint="out")
    assert (
        Classifier(CLASSES, vit, checkpoint="out").weights
        == read_results(Path("out"))["settings"]["weights"]
    )


def test_zeroed_bytes_are_found_by_the_files_checksums(tmp_path):
    path = save_as_coop(tmp_path, {"ctx": noise(16, 128)})
    content = bytearray(path.read_bytes())
    start = content.index(noise(16, 128).numpy().tobytes())
    content[start : start + 4096] = bytes(4096)
    path.write_bytes(content)
    with pytest.raises(InputError, match="checksums do not match"):
        Checkpoint.read(path)


@pytest.mark.parametrize(
    "prefix", ["", "module.", "module.prompt_learner.", "model.prompt_learner."]
)
@pytest.mark.parametrize("key", ["state_dict", "model_state_dict", "learner"])
def test_a_wrapped_prompt_is_the_plain_one(prefix, key):
    torch.save({"epoch": 1, key: {f"{prefix}ctx": noise(4, 128)}}, "a.pt")
    assert_close(Checkpoint.read("a.pt").tensors, {"ctx": noise(4, 128)})


@pytest.mark.parametrize(
    "tuned", ["image_encoder.VPT", "image_encoder.proj", "adapter.weight", None]
)
def test_tuned_parts_beside_a_prompt_are_refused_by_name(vit, tuned):
    whole = {
        name.replace("visual.", "image_encoder.")
        if "visual." in name
        else f"text_encoder.{name}": x.half()
        for name, x in vit.state_dict().items()
    }
    whole |= {tuned: vit.visual.proj + 1e-3} if tuned else {}
    torch.save({"state_dict": whole | {"prompt_learner.ctx": noise(4, 128)}}, "whole.pt")
    with pytest.raises(InputError, match=f"holds {tuned},") if tuned else nullcontext():
        assert Classifier(CLASSES, vit, checkpoint="whole.pt").predict(picture(0))


def test_a_second_entry_of_tuned_tensors_is_refused(vit):
    torch.save({"prompt_learner": {"ctx": noise(4, 128)}, "visual": {"VPT": noise(2, 128)}}, "a.pt")
    with pytest.raises(InputError, match=r"holds visual\.VPT"):
        Classifier(CLASSES, vit, checkpoint="a.pt")
