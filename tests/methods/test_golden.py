"""Real weights against the recorded answers of the authors' code, and against transformers."""

import json

import pytest
import torch
import transformers
from ctpt.datasets import DEMO
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

from ctpt import Classifier, load_backbone
from support import python, read_results, shared

pytestmark = [pytest.mark.weights, pytest.mark.slow]

GOLDEN = ["caltech_rn50", "caltech_vit_b16", "eurosat_rn50", "eurosat_vit_b16", "siglip/eurosat"]


def golden(name):
    record = json.loads(shared("golden", f"{name}.json").read_text())
    return record, load_file(shared("golden", f"{name}.safetensors"))


@pytest.mark.parametrize("name", GOLDEN)
def test_every_golden_case_matches(name):
    record, tensors = golden(name)
    backbone = load_backbone(record["backbone"], precision="fp32")
    for i, case in enumerate(record["cases"]):
        classifier = Classifier(record["classes"], backbone, **case)
        ours = classifier.log_probs(tensors["features"][None])[0]
        assert_close(ours, tensors[f"log_probs.{i}"], atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", GOLDEN)
def test_the_centre_view_is_reproduced_from_the_file(name):
    record, tensors = golden(name)
    classifier = Classifier(record["classes"], record["backbone"], views=1, precision="fp32")
    assert (
        classifier.encode(shared("data", record["image"]))[0, 0] @ tensors["features"][0] > 0.9999
    )


def test_zero_shot_on_all_of_caltech101(cli, tmp_path):
    flags = ["--root", shared("data"), "--dataset", "caltech101", "--config-file", "rn50"]
    cli("run", *flags, "--trainer", "ZeroShot", "--output-dir", tmp_path)
    results = read_results(tmp_path)
    assert results["n"] == 2465
    assert results["accuracy"] == pytest.approx(85.68, abs=0.15)
    assert results["ece"] == pytest.approx(3.78, abs=0.15)


def test_a_thousand_classes_fit_in_four_gigabytes():
    program = """
import re, sys, ctpt
names = [line.split(" ", 1)[1] for line in open(sys.argv[1]).read().splitlines()]
print(ctpt.Classifier(names, "ViT-B/16").predict(sys.argv[2])[0].label)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    image = shared("data", "caltech-101", "101_ObjectCategories", "pizza", "image_0001.jpg")
    done = python("-c", program, shared("splits", "imagenet", "classnames.txt"), image)
    label, kilobytes = done.stdout.splitlines()
    assert label == "pizza"
    assert int(kilobytes) * 1024 < 4e9


def test_siglip_from_transformers_gives_that_librarys_answers():
    name, classes = "google/siglip-base-patch16-224", ["cat", "rocket", "Cup of coffee", "X-47B"]
    images = [Image.open(path).convert("RGB") for path in sorted(DEMO.glob("[cr]*/*.jpg"))]
    model = transformers.AutoModel.from_pretrained(name)
    inputs = transformers.AutoProcessor.from_pretrained(name)(
        text=[f"a photo of a {x}." for x in classes],
        images=images,
        padding="max_length",
        return_tensors="pt",
    )
    with torch.no_grad():
        expected = model(**inputs).logits_per_image.log_softmax(-1)
    for backbone in (name, model):
        answers = Classifier(classes, backbone, "zeroshot", precision="fp32").predict(images)
        assert_close(torch.stack([x.log_probs for x in answers]), expected, atol=2e-4, rtol=0)
