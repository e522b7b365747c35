"""Time ctpt beside the literal C-TPT of the tests, from JPEG files to predictions, in one run.

python benchmarks/speed.py --cars /datasets/stanford_cars/split_zhou_StanfordCars.json
python benchmarks/speed.py --random-weights    # needs no network and no data
"""

import argparse
import json
import platform
import tempfile
from itertools import count, islice
from pathlib import Path
from random import Random

import torch
from open_clip import IMAGENET_CLASSNAMES
from tabulate import tabulate

import measure
from common import in_new_process, random_weights, seconds, train_py, write_images, write_root

GPU = torch.cuda.is_available()
_runs = count()


def class_names(number, cars):
    if number == 196 and cars:
        rows = json.loads(cars.read_text())["test"]
        return [name for _, name in sorted({(label, name) for _, label, name in rows})]
    if number == 196:  # made up, in the pattern of Stanford Cars' names
        rng = Random(0)
        years, makes = [2007, 2009, *[2012] * 4], IMAGENET_CLASSNAMES[:50]
        words = zip(
            *(rng.choices(x, k=196) for x in (years, makes, IMAGENET_CLASSNAMES)), strict=True
        )
        return [f"{year} {make} {model} Sedan" for year, make, model in words]
    return list(IMAGENET_CLASSNAMES[:: 1000 // number][:number])


def through_train_py(scratch, classes, paths, *options):
    """Start-up seconds, and seconds for each further image, from a short run and a long one."""
    times = []
    for images in (paths[:1], paths):
        data = write_root(scratch / "root", classes, images)
        times.append(seconds(train_py, *data, "--output-dir", scratch / f"{next(_runs)}", *options))
    each = (times[1] - times[0]) / (len(paths) - 1)
    return times[0] - each, each


def compare(scratch, name, backbone, classes, paths, rate):
    slow = in_new_process(measure.literal, backbone, classes, paths[: 64 if GPU else 1])
    fast = in_new_process(measure.ours, backbone, classes, paths, scratch / f"{next(_runs)}")
    work = in_new_process(measure.operations, backbone, classes, paths[0])
    start_up, each = through_train_py(scratch, classes, paths, "--backbone", backbone)
    case, mark = {"backbone": name, "classes": len(classes)}, "~" if slow["scaled"] else ""
    ratios = {"Classifier": fast["time"], "train.py": each, "cached": fast["cached"]}
    if not GPU:
        mixed = in_new_process(
            measure.ours, backbone, classes, paths, scratch / f"{next(_runs)}", "mixed"
        )
        ratios["mixed"] = mixed["time"]
    speed = {key: f"{time:.3g} s, {slow['time'] / time:.1f}x" for key, time in ratios.items()}
    memory = {
        "peak GB": f"{fast['memory']:.1f}",
        "literal's": f"{'>' if mark else ''}{slow['memory']:.1f}",
    }
    stages = {key: f"{time:.3g} s" for key, time in fast["stages"].items()}
    share = {
        "equivalent rate": f"{work / fast['time'] / rate:.0%}",
        "start-up": f"{start_up:.1f} s",
    }
    return {
        **case,
        "literal": f"{mark}{slow['time']:.3g} s",
        **speed,
        **memory,
    }, case | stages | share


def time_trainer(arguments):
    """Seconds of `train()`: one epoch if the trainer learns, and then the test."""
    from contextlib import redirect_stderr, redirect_stdout
    from io import StringIO

    from ctpt.experiments.setup import build_trainer, configure

    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return seconds(build_trainer(configure(*arguments)).train)


def every_trainer(scratch, backbones, paths):
    """Each with its shipped config and ten classes, on the first backbone that it has one for."""
    import ctpt.trainers

    from ctpt.experiments.setup import CONFIGS

    root = write_root(scratch / "root", class_names(10, None), paths)[1]
    for trainer in sorted(ctpt.trainers.__all__, key=lambda name: name == "PromptAlignCTPT"):
        own = CONFIGS / "trainers" / trainer
        name = "ViT-B/16" if own.is_dir() and not (own / "rn50.yaml").exists() else "RN50"
        if name not in backbones:
            continue
        out = scratch / trainer
        options = {"TRAINER.NAME": trainer, "MODEL.BACKBONE.NAME": backbones[name]}
        options |= {"OUTPUT_DIR": str(out), "OPTIM.MAX_EPOCH": 1, "DATALOADER.NUM_WORKERS": 0}
        if trainer == "PromptAlignCTPT":
            options |= source_statistics(scratch, root, backbones[name])
        time = in_new_process(time_trainer, ("cars", name, options, str(root)))
        yield {"trainer": trainer, "backbone": name, "seconds": f"{time:.1f}"}


def source_statistics(scratch, root, backbone):
    from ctpt.cli import main

    maple, stats = str(scratch / "MaPLeCTPT"), str(scratch / "stats.pt")
    data = ["--root", str(root), "--dataset", "cars", "--backbone", backbone]
    if main(["stats", *data, "--model-dir", maple, "--output", stats]):
        raise SystemExit(1)
    return {"TRAINER.CTPT.CHECKPOINT": maple, "TRAINER.CTPT.ALIGN.STATS": stats}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backbones", nargs="+", default=["RN50", "ViT-B/16"])
    parser.add_argument("--classes", nargs="*", type=int, default=[10, 196, 1000])
    parser.add_argument("--images", type=int, default=1024 if GPU else 10)
    parser.add_argument("--cars", type=Path, help="Stanford Cars' split file, for its names")
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--no-trainers", action="store_true")
    args = parser.parse_args()

    rate = in_new_process(measure.matrix_rate)
    machine = torch.cuda.get_device_name() if GPU else f"{torch.get_num_threads()} threads"
    print(f"{platform.machine()}, {machine}, torch {torch.__version__}: {rate / 1e9:,.0f} GFLOP/s")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        paths = write_images(scratch, args.images)
        backbones = {
            b: random_weights(b, scratch) if args.random_weights else b for b in args.backbones
        }
        rows = [
            compare(scratch, name, backbone, class_names(number, args.cars), paths, rate)
            for name, backbone in backbones.items()
            for number in args.classes
        ]
        for table in zip(*rows, strict=True):
            print(f"\n{tabulate(table, 'keys', 'github', disable_numparse=True)}", flush=True)
        if not args.no_trainers:
            some = list(islice(paths, 256 if GPU else 2))
            table = tabulate(list(every_trainer(scratch, backbones, some)), "keys", "github")
            print(f"\nOne epoch on 10 images where there is training, then {len(some)} test images")
            print(f"\n{table}")


if __name__ == "__main__":
    main()
