"""Backbones of other libraries give those libraries' own answers."""

import copy
import json
import shutil
from pathlib import Path

import open_clip
import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close
from transformers import AutoProcessor

import literal
import support_backbones
from ctpt import Classifier, CtptError, load_backbone
from ctpt.model.kernels.text import TextEncoder
from ctpt.model.loaders import openai
from ctpt.model.loaders.sources import backbone_label, find_backbone
from support import CLASSES, picture, read_results
from support_backbones import KINDS
from support_training import train_args

IMAGES = [picture(0), picture(1, (33, 90)), picture(2, (201, 120))]
SENTENCES = [f"a photo of a {name.replace('_', ' ')}." for name in CLASSES]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return {kind: support_backbones.build(kind, tmp_path_factory.mktemp(kind)) for kind in KINDS}


def answers(backbone, method="zeroshot", **options):
    predictions = Classifier(CLASSES, backbone, method, **options).predict(IMAGES)
    return torch.stack([prediction.log_probs for prediction in predictions])


def live(library, kind):
    if not kind.startswith("hf_"):
        return library.model
    return load_backbone(library.model, tokenizer=AutoProcessor.from_pretrained(library.folder))


@pytest.mark.parametrize("kind", KINDS)
def test_zero_shot_answers_are_the_librarys_own(libraries, kind):
    library = libraries[kind]
    backbones = [load_backbone(source) for source in (library.folder, live(library, kind))]
    for backbone in backbones:
        assert_close(answers(backbone), library.zero_shot(IMAGES, SENTENCES), atol=1e-4, rtol=0)
    assert backbones[0].fingerprint == backbones[1].fingerprint
    tuned = isinstance(backbones[0].text, TextEncoder)
    assert tuned == (kind in ("quick", "gelu", "heads_80", "resnet"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("budget", [1 << 30, 1])
def test_a_step_is_that_of_the_librarys_forward_pass(libraries, kind, budget, monkeypatch):
    monkeypatch.setattr("ctpt.model.hardware.Hardware.graph_bytes", lambda _: budget)
    library = libraries[kind]
    classifier, tokens = Classifier(CLASSES, library.folder, views=20), library.tokenize(SENTENCES)
    views = classifier.encode(IMAGES[0])[0]
    context = library.embedding(tokens)[0, 1:5].clone().requires_grad_()

    def class_features():
        def replace_rows(_, __, rows):
            return torch.cat([rows[:, :1], context.expand(len(rows), -1, -1), rows[:, 5:]], dim=1)

        with library.embedding.register_forward_hook(replace_rows):
            return literal.unit(library.encode_text(tokens))

    optimiser, text = torch.optim.AdamW([context], 5e-3), class_features()
    probabilities = (25 * views @ text.T).softmax(-1)
    kept = probabilities[literal.entropy(probabilities).argsort()[:2]]
    (literal.entropy(kept.mean(0)) - 50 * (text - text.mean(0)).norm(dim=-1).mean()).backward()
    optimiser.step()
    expected = (25 * views[0] @ class_features().T).log_softmax(-1).detach()
    assert_close(classifier.log_probs(views[None])[0], expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "hf_siglip"])
def test_half_precision_stays_near_fp32(libraries, kind):
    full, half = (answers(libraries[kind].folder, precision=p) for p in ("fp32", "bf16"))
    assert 0 < (half - full).square().mean().sqrt() < 0.2


def test_a_model_left_with_gradient_checkpointing_is_tuned_alike(libraries):
    model = copy.deepcopy(libraries["both_ways"].model)
    expected = answers(model, "ctpt", views=4)
    model.set_grad_checkpointing(True)
    assert answers(model, "ctpt", views=4).equal(expected)


def test_all_that_decides_a_feature_is_in_the_fingerprint(libraries, tmp_path):
    config = json.loads((libraries["gelu"].folder / "open_clip_config.json").read_text())
    model, found = config["model_cfg"], {load_backbone(libraries["gelu"].folder).fingerprint}
    changes = [
        (model, "quick_gelu", True),
        (model["text_cfg"], "heads", 4),
        (model["vision_cfg"], "head_width", 32),
        (model["text_cfg"], "no_causal_mask", True),
        (model["text_cfg"], "pool_type", "last"),
        (config["preprocess_cfg"], "resize_mode", "squash"),
        (config["preprocess_cfg"], "mean", [0.5] * 3),
    ]
    shutil.copytree(libraries["gelu"].folder, "copy")
    for part, key, value in changes:
        part[key] = value
        Path("copy/open_clip_config.json").write_text(json.dumps(config))
        found.add(load_backbone("copy").fingerprint)
    assert len(found) == 1 + len(changes)


def test_openais_model_is_one_backbone_in_either_library(libraries):
    save_file(libraries["quick"].model.state_dict(), "plain.safetensors")
    sources = ("plain.safetensors", libraries["quick"].model)
    assert len({load_backbone(source).fingerprint for source in sources}) == 1


def test_an_edited_copy_of_openais_module_is_computed_as_edited(vit):
    edited = copy.deepcopy(vit)
    edited.transformer.resblocks[0].mlp.gelu = torch.nn.ReLU()
    text = literal.unit(edited.encode_text(open_clip.tokenize(SENTENCES)))
    embeddings = Classifier(CLASSES, torch.nn.DataParallel(edited), "zeroshot").class_embeddings()
    assert_close(embeddings, text, atol=1e-5, rtol=0)


def test_a_file_takes_its_architecture_from_beside_it_or_by_name(libraries, monkeypatch):
    library = libraries["gelu"]
    expected = library.zero_shot(IMAGES, SENTENCES)
    assert_close(
        answers(library.folder / "open_clip_model.safetensors"), expected, atol=1e-4, rtol=0
    )
    config = json.loads((library.folder / "open_clip_config.json").read_text())["model_cfg"]
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", config)
    state = {f"module.{name}": tensor for name, tensor in library.model.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": state}, "epoch_3.pt")
    assert_close(answers("Tiny:epoch_3.pt"), expected, atol=1e-4, rtol=0)
    save_file(libraries["heads_80"].model.state_dict(), "wide.safetensors")
    with pytest.raises(CtptError, match=r"does not hold a Tiny"):
        load_backbone("Tiny:wide.safetensors")


def test_a_full_size_vit_that_is_not_openais_must_be_named():
    torch.manual_seed(0)
    save_file(
        openai.module("model").CLIP(48, 32, 1, 64, 8, 77, 49408, 512, 8, 1).state_dict(),
        "a.safetensors",
    )
    with pytest.raises(CtptError, match=r"Name its architecture.*openai:a\.safetensors"):
        load_backbone("a.safetensors")
    assert load_backbone("openai:a.safetensors").dimension == 48


@pytest.mark.parametrize(
    ("name", "kind", "label"),
    [
        ("ViT-B-16", "catalogue", "vit_b16"),
        ("hf-hub:timm/ViT-B-16-SigLIP", "open_clip", "timm_vit_b_16_siglip"),
        ("ViT-B-16-SigLIP", "open_clip", "vit_b_16_siglip_webli"),
        ("ViT-B-32:laion2b_s34b_b79k", "open_clip", "vit_b_32_laion2b_s34b_b79k"),
        ("google/siglip-base-patch16-224", "transformers", "google_siglip_base_patch16_224"),
    ],
)
def test_names_of_each_library(name, kind, label):
    assert (find_backbone(name).kind, backbone_label(name)) == (kind, label)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ViT-H-14", "Say which weights of ViT-H-14"),
        ("ViT-B-32:laion", "Unknown tag of ViT-B-32"),
        ("ViT-B-32:absent.pt", "No weights file"),
        (".", "no model's folder"),
    ],
)
def test_a_name_that_settles_nothing_is_refused(name, message):
    with pytest.raises(CtptError, match=message):
        find_backbone(name)


def test_a_live_model_without_a_known_tokenizer_is_refused(libraries):
    with pytest.raises(CtptError, match="tokenizer=processor"):
        load_backbone(libraries["hf_clip"].model)


@pytest.mark.parametrize("kind", ["bert", "hf_siglip"])
def test_training_and_the_commands_take_any_backbone(cli, root, libraries, kind):
    folder = libraries[kind].folder
    fixed = ["INPUT.NO_TRANSFORM", True, "DATALOADER.TRAIN_X.BATCH_SIZE", 20]
    lines = cli(*train_args(root, folder, "CoOpCTPT", "coop", *fixed)).out.splitlines()
    losses = [float(line.split()[5]) for line in lines if line.startswith("epoch")]
    assert losses[-1] < losses[0]
    tuning = ["--model-dir", "coop", "TRAINER.CTPT.VIEWS", 4, "TRAINER.CTPT.CACHE", True]
    cli("run", "--root", root, "--dataset", "eurosat", "--config-file", folder, *tuning)
    (results,) = Path("output/eurosat/CTPT").glob("*/seed0")
    assert read_results(results)["settings"]["backbone"] == folder.name
    flags = ["--classes", "cat,dog", "--backbone", folder, "--checkpoint", "coop", "--json"]
    assert len(json.loads(cli("predict", root / "eurosat/2750/c0", *flags).out)) == 9
    assert "MaPLe needs" in cli(*train_args(root, folder, "MaPLeCTPT", "maple"), status=1).err


def test_names_that_a_tokenizer_cannot_tell_apart_are_refused(libraries):
    with pytest.raises(CtptError, match="as one name"):
        Classifier(["Ω", "Ж"], libraries["bert"].folder)


def test_a_module_whose_own_answers_cannot_be_read_is_refused(vit):
    edited = copy.deepcopy(vit)
    edited.encode_text = lambda tokens: (vit.encode_text(tokens), None)
    with pytest.raises(CtptError, match="Cannot load the backbone"):
        load_backbone(edited)
