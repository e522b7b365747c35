"""Run the paper's studies. Each leaves a picture (PNG, PDF) and its numbers (JSON, CSV).

  reliability  CLIP, TPT and C-TPT side by side                    Figure 1a
  prompts      accuracy against ECE, over 80 prompts               Figures 1b, 6
  atfd         ATFD against ECE, over the most accurate of them    Figure 2
  tsne         class features of well and badly calibrated prompts Figures 1c, 5a
  tsne-tuned   class features after TPT and C-TPT                  Figure 5b
  temperature  ECE of TPT, temperature scaling and C-TPT           Figure 4
  lambda       accuracy, ECE and ATFD against lambda               Figure 7
  pareto       the front of accuracy and ECE                       Figure 8
  ranks        ATFD ranks of prompts, between data sets            Figure 9

Studies named together share one pass over the images. `ranks` needs only class names.

  ctpt analyze prompts atfd tsne --datasets caltech101 ./photos --backbone rn50
"""

import argparse
import os
import sys
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ctpt.checks import integer, number
from ctpt.cli.prompts import add_prompt_arguments
from ctpt.errors import InputError, MissingError, report_unreadable
from ctpt.names import class_names
lazy from ctpt.calibration.temperature import HIGHEST, LOWEST
lazy from ctpt.experiments.data import Data
lazy from ctpt.experiments.downloads import benchmark_named, with_data
lazy from ctpt.experiments.setup import configure, folder_label
lazy from ctpt.model.backbone import Backbone
lazy from ctpt.model.loaders import load_backbone
lazy from ctpt.model.loaders.sources import backbone_label
lazy from ctpt.paper.analysis import run_studies
lazy from ctpt.paper.measure import Dataset, dispersions
lazy from ctpt.paper.plots.ranking import rank_correlation
lazy from ctpt.paper.study import Finding, Plan
lazy from ctpt.paper.templates import candidates
lazy from ctpt.tables import render_records

_OF_PROMPTS = ["prompts", "atfd", "tsne", "pareto", "ranks"]
_LIBRARIES = {"tsne": "sklearn", "tsne-tuned": "sklearn", "ranks": "scipy"}
STUDIES = ["reliability", "tsne-tuned", "temperature", "lambda", *_OF_PROMPTS]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("studies", nargs="+", choices=STUDIES, metavar="STUDY")
    add(
        *("--datasets", "--dataset"),
        nargs="+",
        action="extend",
        required=True,
        help="benchmarks, folders or CSV files; for ranks, .txt files of class names too",
    )
    add("--class-names", default="", help="names for the ids or folders of your own data")
    add("--root", help="the folder that holds the benchmarks (default: $DATA)")
    add("--split", default="test", choices=["train", "val", "test"])
    add("--limit", type=int, help="take this many images, spread over the classes")
    add(
        "--output-dir", type=Path, help="default: a folder in output/analysis, named for the inputs"
    )
    add("--prompt", default="a photo of a", help="where tuning starts (default: %(default)s)")
    add("--lambdas", type=float, nargs="+", default=[0, 5, 10, 20, 30, 50, 70, 100], metavar="L")
    scaling = parser.add_mutually_exclusive_group().add_argument
    scaling("--fit-on", default="imagenet", help="the data set for the temperature (%(default)s)")
    scaling("--temperature", type=float, help="use this temperature, and fit none")
    add("--views", type=int, default=64, help="views of each image (default: 64)")
    add("--seed", type=int, default=0, help="of the views, the sample and t-SNE (default: 0)")
    add("--cache", action="store_true", help="keep view features on disk, for reruns")
    add("--download", action="store_true", help="get a missing benchmark, unasked")
    add_prompt_arguments(parser)


def main(args: argparse.Namespace) -> None:
    _check_extras(args.studies)
    plan = _plan(args)
    args.output_dir = args.output_dir or _default_folder(args)
    on_images = [name for name in args.studies if name != "ranks"]
    datasets = _distinct([_dataset(name, args) for name in args.datasets] if on_images else [])
    fit_on = _fitting_dataset(args)
    lists = _class_lists(args) if "ranks" in args.studies else {}
    backbone = load_backbone(args.backbone, args.device, args.precision)
    options, unreadable = (
        {name: vars(args)[name] for name in ("views", "seed", "cache")},
        list[str](),
    )

    def readable(dataset: Dataset) -> Dataset:
        kept, errors = dataset.readable(backbone)
        unreadable.extend(map(str, errors))
        return kept

    datasets, fit_on = list(map(readable, datasets)), fit_on and readable(fit_on)
    args.output_dir.expanduser().mkdir(parents=True, exist_ok=True)
    for name, finding, used in run_studies(on_images, plan, datasets, backbone, options, fit_on):
        _save(name, finding, used, backbone, args)
    if lists:
        atfd = {title: dispersions(names, plan.prompts, backbone) for title, names in lists.items()}
        _save("ranks", rank_correlation(plan.prompts, atfd), plan, backbone, args)
    report_unreadable(unreadable, partial(print, file=sys.stderr))


def _check_extras(studies: list[str]) -> None:
    for name in studies:
        if name in _LIBRARIES and find_spec(_LIBRARIES[name]) is None:
            raise MissingError(
                f'{name} needs {_LIBRARIES[name]}. In the clone, run: pip install ".[studies]"'
            )


def _default_folder(args: argparse.Namespace) -> Path:
    """Named for all that changes a study, so that one never replaces another."""
    add_arguments(parser := argparse.ArgumentParser())
    unnamed = ("studies", "datasets", "backbone", "root", "cache", "download", "device")
    changed = {
        k: v for k, v in vars(args).items() if k not in unnamed and v != parser.get_default(k)
    }
    return Path(
        "output/analysis", folder_label([*args.datasets, backbone_label(args.backbone)], changed)
    )


def _plan(args: argparse.Namespace) -> Plan:
    if args.limit is not None:
        integer("--limit", args.limit, 1)
    temperature = 1.0 if args.temperature is None else args.temperature
    return Plan(
        candidates(args.prompts) if set(args.studies) & set(_OF_PROMPTS) else [],
        candidates(given=[args.prompt])[0],
        sorted({number("--lambdas", lam, 0) for lam in args.lambdas}),
        number("--temperature", temperature, LOWEST, HIGHEST),
        integer("--seed", args.seed, 0),
    )


def _root(args: argparse.Namespace) -> str:
    return args.root or os.environ.get("DATA", "")


def _dataset(name: str, args: argparse.Namespace) -> Dataset:
    def read(cfg: Any) -> Dataset:
        data = Data(cfg)
        data.check_outside(args.output_dir)
        return Dataset(data.title, data.split(args.split, True), data.name, data.is_benchmark)

    options = {"DATASET.LIMIT": args.limit or -1, "SEED": args.seed}
    if not benchmark_named(name) or Path(name).name != name:
        options["DATASET.CLASS_NAMES"] = args.class_names
    return with_data(configure(name, None, options, _root(args)), read, args.download)


def _distinct(datasets: list[Dataset]) -> list[Dataset]:
    return [dataset for place, dataset in enumerate(datasets) if dataset not in datasets[:place]]


def _fitting_dataset(args: argparse.Namespace) -> Dataset | None:
    if "temperature" not in args.studies or args.temperature is not None:
        return None
    try:
        return _dataset(args.fit_on, args)
    except MissingError as error:
        raise MissingError(
            f"{error}\nThe temperature is fitted on {args.fit_on}. Choose another data set with "
            "--fit-on, or give --temperature."
        ) from None


def _class_lists(args: argparse.Namespace) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for name in dict.fromkeys(args.datasets):
        if name.lower().endswith(".txt"):
            title, classes = Path(name).stem, class_names(name)
        elif Path(name).name == name and (benchmark := benchmark_named(name)):
            title = benchmark.name
            classes = benchmark.namer(benchmark, Path(_root(args)).expanduser().absolute())
        else:
            dataset = _dataset(name, args)
            title, classes = dataset.title, dataset.split.classes
        if len(classes) < 2:
            raise InputError(f"{name} must name at least two classes, got {classes}.")
        lists[name if title in lists else title] = classes
    if len(lists) < 2:
        raise InputError("ranks compares the first data set with the others, so it needs two.")
    return lists


def _save(
    name: str, finding: Finding, plan: Plan, backbone: Backbone, args: argparse.Namespace
) -> None:
    settings = {key: vars(args)[key] for key in ("datasets", "split", "limit", "views")}
    settings |= {"backbone": backbone.name, "precision": backbone.hardware.precision}
    path = args.output_dir.expanduser() / name
    finding.save(path, settings | asdict(plan))
    print(f"{name}: {path}.png, .pdf, .json and .csv")
    if finding.summary:
        print(render_records(finding.summary, "text"))
