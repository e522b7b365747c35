"""The measurements of `speed.py`. Times are in seconds an image, from files to predictions."""

from functools import partial

import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from common import fastest, peak_gigabytes, seconds
from ctpt import Classifier
from ctpt.images.decode import decode
from ctpt.images.views import render
from ctpt.model.hardware import Hardware
from ctpt.model.kernels.layers import Linear
from ctpt.model.loaders import load_pretrained
from literal import LiteralCTPT, make_views, unit

LITERAL_CLASSES = 200  # on a CPU; more would take tens of gigabytes


def matrix_rate():
    """The best FLOP/s of a plain product, by torch's default library and by the one we call."""
    hardware, rates = Hardware.select(), []
    for rows, inner, columns in [(788, 768, 3072), (2048, 2048, 2048), (8192, 1024, 4096)]:
        x, weight = (hardware.place(torch.randn(size, inner)) for size in (rows, columns))
        for product in (partial(Linear(weight, None, hardware), x), partial(torch.mm, x, weight.T)):
            rates.append(2 * rows * inner * columns / fastest(product, 5))
    return max(rates)


def literal(backbone, classes, paths):
    """On a GPU it runs as the authors' does: autocast, and 16 workers that make the views."""
    device = Hardware.select().device
    model = load_pretrained(backbone).module.float().to(device).eval()
    on_gpu = device.type == "cuda"
    tuner = LiteralCTPT(model, classes if on_gpu else classes[:LITERAL_CLASSES])
    loader = torch.utils.data.DataLoader(
        paths,
        batch_size=None,
        collate_fn=partial(_literal_views, model.visual.input_resolution),
        num_workers=16 if on_gpu else 0,
        pin_memory=on_gpu,
        persistent_workers=on_gpu,
    )

    def run():
        for views in loader:
            with torch.autocast("cuda", enabled=on_gpu):
                tuner.answer(views.to(device)).argmax().item()

    features = unit(torch.randn(64, model.visual.output_dim, device=device))
    time = min(seconds(run) for _ in range(2)) / len(paths)  # The first run also warms up.
    if scaled := not on_gpu and len(classes) > LITERAL_CLASSES:  # Each class costs the same.
        time += seconds(tuner.log_probs, features) * (len(classes) / LITERAL_CLASSES - 1)
    return {"time": time, "memory": peak_gigabytes(), "scaled": scaled}


def _literal_views(size, path):
    return make_views(Image.open(path).convert("RGB"), size)


def ours(backbone, classes, paths, cache, precision="auto"):
    classifier = Classifier(classes, backbone, cache=cache, precision=precision)
    batch = paths[: classifier.encoder.images_per_pass]
    classifier.predict(paths[-len(batch) :])  # to warm up; these are not among the timed ones
    timed = paths[: -len(batch)]
    time = seconds(classifier.predict, timed) / len(timed)
    memory = peak_gigabytes()
    backbone = classifier.backbone
    classifier = Classifier(classes, backbone, cache=cache, lam=10)  # as a sweep's next row
    classifier.predict(paths[-len(batch) :])
    cached = seconds(classifier.predict, timed) / len(timed)
    classifier = Classifier(classes, backbone)
    classifier.predict(batch * 2)
    stages = {name: value / len(batch) for name, value in _stages(classifier, batch).items()}
    return {"time": time, "memory": memory, "cached": cached, "stages": stages}


def _stages(classifier, paths):
    backbone, made = classifier.backbone, {}
    steps = {
        "decode": lambda: [classifier.encoder.maker.plan(decode(path)) for path in paths],
        "views": lambda: render(made["decode"], backbone.hardware.device, backbone.views_per_pass),
        "image encoder": lambda: backbone.view_features(made["views"]),
        "text": lambda: classifier.log_probs(made["image encoder"]),
    }
    with backbone.hardware.isolated():
        return {name: seconds(lambda n=name: made.update({n: steps[n]()})) for name in steps}


def operations(backbone, classes, path):
    """The floating-point operations of one image's products, and of its plain convolutions."""
    torch.backends.mkldnn.enabled = False  # the counter knows only the plain kernels
    classifier, counts = Classifier(classes, backbone, views=1), []
    with sdpa_kernel(SDPBackend.MATH):
        classifier.log_probs(features := classifier.encode(path))
        for action in (lambda: classifier.encode(path), lambda: classifier.log_probs(features)):
            with FlopCounterMode(display=False) as counter:
                action()
            counts.append(counter.get_total_flops())
    return 64 * counts[0] + counts[1]
