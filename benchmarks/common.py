"""What the benchmarks share: clocks, memory, made-up weights and a data root."""

import json
import multiprocessing
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from ctpt.datasets import DEMO
from PIL import ExifTags, Image
from safetensors.torch import save_file

from ctpt.model.loaders.openai import module

REPO = Path(__file__).resolve().parents[1]
sys.path.append(str(REPO / "tests"))  # the literal implementations

SHAPES = {
    "RN50": (1024, 224, (3, 4, 6, 3), 64, None, 77, 49408, 512, 8, 12),
    "ViT-B/16": (512, 224, 12, 768, 16, 77, 49408, 512, 8, 12),
    "tiny": (64, 16, 1, 64, 8, 77, 49408, 64, 1, 2),
}


def seconds(action, *args, **kwargs):
    """The wall time of one call, including the work that it queues on a GPU."""
    start = time.perf_counter()
    action(*args, **kwargs)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def fastest(action, repeats):
    """Seconds, after a call to warm up."""
    action()
    return min(seconds(action) for _ in range(repeats))


def peak_gigabytes():
    """Of this process: on the GPU if it used one."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    if sys.platform == "linux":  # where getrusage would include the parent's peak
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def in_new_process(function, *args):
    """`function(*args)`, with a peak memory of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def train_py(*args):
    """Run `train.py` as a user would."""
    python(REPO / "train.py", *args)


def python(*args):
    command = [sys.executable, *args]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)


def sample(root, dataset, count):
    """The class names, and the paths and labels of that many of a benchmark's test images."""
    import ctpt.trainers  # noqa: F401

    from ctpt.experiments.data import Data
    from ctpt.experiments.setup import configure

    cfg = configure(dataset, None, {"DATASET.LIMIT": count, "SEED": 1}, str(root))
    split = Data(cfg).split("test", True)
    return split.classes, *map(list, zip(*split.samples, strict=True))


def random_weights(name, folder):
    """Seeded weights in the shapes of the backbone `name`."""
    torch.manual_seed(0)
    path = folder / f"random-{name.replace('/', '')}.safetensors"
    save_file(module("model").CLIP(*SHAPES[name]).state_dict(), path)
    return f"openai:{path}"


def write_images(folder, number):
    """JPEG files of about ImageNet's usual size, no two alike."""
    paths = [str(folder / f"{i}.jpg") for i in range(number)]
    for i, (path, photo) in enumerate(zip(paths, cycle(sorted(DEMO.glob("*/*.jpg"))))):
        Image.open(photo).convert("RGB").resize((500 + i // 100, 375 + i % 100)).save(path)
    return paths


def write_phone_photograph(source, path):
    """The picture as a phone stores it: 12 megapixels with grain, in Display P3, on its side."""
    from support_inputs import DISPLAY_P3, icc_profile

    smooth = np.array(Image.open(source).convert("RGB").resize((3000, 4000)))
    grain = np.random.default_rng(0).normal(0, 4, (4000, 3000, 1))  # The file gets about 2.5 MB.
    stored = Image.fromarray(np.rot90((smooth + grain).clip(0, 255).astype(np.uint8)))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    stored.save(path, quality=90, exif=exif, icc_profile=icc_profile(DISPLAY_P3, 2.2))
    return path


def write_root(root, classes, paths):
    """A data root whose `cars` has these classes and test images. Returns `train.py`'s flags."""
    rows = [
        [str(path), i % len(classes), classes[i % len(classes)]] for i, path in enumerate(paths)
    ]
    train = [[str(paths[i % len(paths)]), i, name] for i, name in enumerate(classes)]
    (root / "stanford_cars").mkdir(parents=True, exist_ok=True)
    content = json.dumps({"train": train, "val": rows[:1], "test": rows})
    (root / "stanford_cars" / "split_zhou_StanfordCars.json").write_text(content)
    return ["--root", root, "--dataset", "cars"]
