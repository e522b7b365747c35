"""The stream and set methods beside their authors' code, and SigLIP beside open_clip's, on a CPU.

CTPT_PEERS=FOLDER python benchmarks/peers.py FOLDER_OF_STORED_FEATURES

`CTPT_PEERS` holds checkouts named TDA, OGA, StatA and transduction-for-vlms.
"""

import argparse
import operator
import time
from contextlib import redirect_stdout
from io import StringIO
from itertools import cycle, islice
from types import SimpleNamespace
from unittest.mock import patch

import open_clip
import torch
import yaml
from ctpt.datasets import DEMO
from PIL import Image
from tabulate import tabulate

from common import fastest, seconds
from ctpt import Classifier
from stored import read_all
from support import peer, peer_definitions

SIGLIP = "hf-hub:timm/ViT-B-16-SigLIP"
CASES = (("eurosat", 200), ("pets", 2000), ("cifar100", 1000))


def tda(features, text):
    """Their loop, with an encoder that passes the features through. It shows each answer once."""
    answers, settings = [], yaml.safe_load((peer("TDA") / "configs" / "imagenet.yaml").read_text())
    names = vars(peer_definitions("TDA", "utils.py")) | {"operator": operator}
    names |= {"tqdm": lambda x, **_: x, "wandb": SimpleNamespace(log=lambda *_, **__: None)}
    names["cls_acc"] = lambda logits, _: answers.append(logits) or 0
    run = peer_definitions("TDA", "tda_runner.py", **names).run_test_tda
    images = [(row.clone(), torch.zeros(1)) for row in features.split(1)]
    encoder = SimpleNamespace(encode_image=lambda x: x)
    run(settings["positive"], settings["negative"], images, encoder, text.T)
    return torch.cat(answers)


def oga(features, text):
    model, answers = peer_definitions("OGA", "OGA/OGA_core.py").GaussAdapt(text), []
    for batch in features.split(32):
        probs = (logits := 100 * batch @ text.T).softmax(1)
        entropies = -(probs * (probs + 1e-9).log()).sum(1)
        model.update_memory(batch, logits, probs, entropies, probs.argmax(1))
        answers.append(model.get_MAP(probs, model.get_log_probs(batch), 0.05, True)[0])
    return torch.cat(answers)


def transclip(features, text):
    """Their solver counts the classes in the labels."""
    home, labels = "transduction-for-vlms", torch.arange(len(features)) % len(text)
    names = vars(peer_definitions(home, "TransCLIP_solver/TransCLIP_utils.py")) | {"time": time}
    names["cls_acc"] = lambda *_: 0  # theirs needs NumPy 1
    solve = peer_definitions(home, "TransCLIP_solver/TransCLIP.py", **names).TransCLIP_solver
    return solve(None, None, None, None, features, labels, text.T, verbose=False)[0]


def stata(features, text):
    solve = peer_definitions("StatA", "solvers/StatA.py").StatA_solver
    return solve(features, torch.zeros(len(features)), text.T[None])[1]


def beside_authors(authors, stored, count):
    """Their calls for CUDA and fp16 are made to do nothing, as both would only slow a CPU."""
    features, text = stored.features[:count], stored.classifier().class_embeddings()
    classifier = stored.classifier(authors.__name__)
    ours = fastest(lambda: classifier.log_probs(features), 3)
    with (
        patch.multiple(torch.Tensor, cuda=lambda x: x, half=lambda x: x.float()),
        patch.object(torch.nn.Module, "cuda", lambda x: x),
        redirect_stdout(StringIO()),
        torch.no_grad(),
    ):
        start = time.perf_counter()
        labels = authors(torch.nn.functional.normalize(features[:, 0]), text).argmax(1)
        theirs = time.perf_counter() - start
    same = (classifier.log_probs(features).argmax(1) == labels).float().mean()
    return f"{theirs / ours:.1f}x, {same:.1%}"


def siglip(count):
    """Zero-shot, from files to probabilities. The two take turns, so a busy spell slows both."""
    photos = sorted(DEMO.glob("*/*.jpg"))
    paths = list(islice(cycle(photos), count))
    classifier = Classifier([path.parent.name for path in photos], SIGLIP, "zeroshot", device="cpu")
    (model, preprocess), text = (
        open_clip.create_model_from_pretrained(SIGLIP),
        classifier.class_embeddings(),
    )

    @torch.no_grad()
    def theirs():
        pixels = torch.stack([preprocess(Image.open(path)) for path in paths])
        return (model.logit_scale.exp() * model.eval().encode_image(pixels, True) @ text.T).softmax(
            1
        )

    rounds = [(seconds(theirs), seconds(classifier.predict, paths)) for _ in range(6)]
    slow, fast = map(min, zip(*rounds, strict=True))
    return slow / fast


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features")
    sets = {x.name: x for x in read_all(parser.parse_args().features) if x.backbone == "RN50"}
    rows = [
        {"set": name, "images": count, "classes": len(sets[name].classes)}
        | {x.__name__: beside_authors(x, sets[name], count) for x in (tda, oga, transclip, stata)}
        for name, count in CASES
    ]
    print("Our speed over the authors', and the share of equal labels\n")
    print(tabulate(rows, "keys", "github"), flush=True)
    for count in (1, 10, 64):
        print(f"With {count} images, SigLIP runs at {siglip(count):.2f} times open_clip's speed.")


if __name__ == "__main__":
    main()
