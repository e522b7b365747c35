"""R-TPT, TPS and MTA beside their authors' code on a CPU, from JPEG files to answers.

CTPT_PEERS=FOLDER python benchmarks/view_peers.py --root /datasets

`CTPT_PEERS` holds checkouts named R-TPT, TPS and MTA. Their functions run on the stock CLIP, with
the encoder passes of their loops. Passes that their answers do not need are left out.
"""

import argparse
import warnings
from itertools import product
from types import SimpleNamespace

import torch
from PIL import Image
from tabulate import tabulate

from common import sample, seconds
from ctpt import Classifier, load_backbone
from ctpt.model.loaders import load_pretrained
from literal import LiteralCTPT, make_views, unit
from support import peer_definitions


def rtpt(clip):
    theirs = peer_definitions("R-TPT", "rtpt.py")

    def answer(views):
        context = clip.initial_context.clone().requires_grad_()

        def model(pixels):
            return clip.logits(unit(clip.model.encode_image(pixels)), clip.text_features(context))

        features = unit(clip.model.encode_image(views))
        options = SimpleNamespace(tta_steps=1, selection_p=0.1)
        theirs.test_time_tuning(model, views, torch.optim.AdamW([context], 5e-3), None, options)
        with torch.no_grad():
            return (theirs.get_top_sim(features @ features.T) / 0.01).softmax(-1) @ model(views)

    return answer


def tps(clip):
    theirs, text = peer_definitions("TPS", "run_utils.py"), clip.text_features(clip.initial_context)
    new_shifter = peer_definitions("TPS", "model/shifter.py").Shifter

    def answer(views):
        shifter = new_shifter(text.shape[1], num_classes=len(text), per_label=True)

        def model(pixels):
            return clip.logits(unit(clip.model.encode_image(pixels)), unit(shifter(text.clone())))

        optimiser = torch.optim.AdamW(shifter.parameters(), 5e-3)
        theirs.avg_entropy(theirs.select_confident_samples(model(views), 0.1)[0]).backward()
        optimiser.step()
        return model(views[:1])

    return answer


def mta(clip):
    solve = peer_definitions("MTA", "mta.py").solve_mta

    def model(pixels, **_):
        text = clip.text_features(clip.initial_context)
        return unit(clip.model.encode_image(pixels)), text, clip.model.logit_scale.exp()

    return lambda views: solve(model, views, SimpleNamespace(lambda_y=0.2, lambda_q=4))


def speed_up(authors, stock, backbone, classes, paths):
    """The two take turns at each image, so that a busy spell slows both. The first is not timed."""
    classifier = Classifier(classes, backbone, authors.__name__)
    answer, augmix = authors(LiteralCTPT(stock, classes)), classifier.settings.augmix

    def theirs(path):
        image = Image.open(path).convert("RGB")
        return answer(make_views(image, backbone.preprocessing.size, augmix=augmix))

    times = torch.tensor([[seconds(run, x) for run in (theirs, classifier.predict)] for x in paths])
    slow, fast = times[1:].sum(0).tolist()
    return slow / fast


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", required=True)
    parser.add_argument("--images", type=int, default=2, help="of each data set")
    args, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")  # their autocast asks for CUDA
    for name, dataset in product(("RN50", "ViT-B/16"), ("EuroSAT", "Caltech101")):
        models = load_pretrained(name).module.float().eval(), load_backbone(name, "cpu")
        classes, paths, _ = sample(args.root, dataset, args.images + 1)
        ratios = {x.__name__: speed_up(x, *models, classes, paths) for x in (rtpt, tps, mta)}
        rows.append({"backbone": name, "data set": dataset, "classes": len(classes), **ratios})
    print(tabulate(rows, "keys", "github", ".1f"))


if __name__ == "__main__":
    main()
