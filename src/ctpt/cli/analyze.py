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
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctpt.checks import integer, number
from ctpt.cli.prompts import add_prompt_arguments, model_arguments
from ctpt.errors import InputError, MissingError
from ctpt.names import class_names

if TYPE_CHECKING:
    from ctpt.paper.measure import Subject
    from ctpt.paper.study import Finding, Plan

_OF_PROMPTS = ["prompts", "atfd", "tsne", "pareto", "ranks"]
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
    from ctpt.paper.analysis import run_studies

    plan = _plan(args)
    args.output_dir = args.output_dir or _default_folder(args)
    on_images = [name for name in args.studies if name != "ranks"]
    subjects = _distinct([_subject(name, args) for name in args.datasets] if on_images else [])
    fit_on = _fitting_subject(args)
    lists = _class_lists(args) if "ranks" in args.studies else {}
    args.output_dir.expanduser().mkdir(parents=True, exist_ok=True)
    if on_images:
        model = model_arguments(args) | {
            name: vars(args)[name] for name in ("views", "seed", "cache")
        }
        for name, finding, used in run_studies(on_images, plan, subjects, model, fit_on):
            _save(name, finding, used, args)
    if lists:
        _save("ranks", _ranks(lists, plan, args), plan, args)


def _default_folder(args: argparse.Namespace) -> Path:
    """Named for all that changes a study, so that one never replaces another."""
    from ctpt.experiments.setup import backbone_label, folder_label

    add_arguments(parser := argparse.ArgumentParser())
    unnamed = ("studies", "datasets", "backbone", "root", "cache", "download", "device")
    changed = {
        k: v for k, v in vars(args).items() if k not in unnamed and v != parser.get_default(k)
    }
    return Path(
        "output/analysis", folder_label([*args.datasets, backbone_label(args.backbone)], changed)
    )


def _plan(args: argparse.Namespace) -> "Plan":
    from ctpt.calibration.temperature import HIGHEST, LOWEST
    from ctpt.paper.study import Plan
    from ctpt.paper.templates import candidates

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


def _subject(name: str, args: argparse.Namespace) -> "Subject":
    from ctpt.experiments.data import Data
    from ctpt.experiments.downloads import with_data
    from ctpt.experiments.setup import configure
    from ctpt.paper.measure import Subject

    def read(cfg: Any) -> Subject:
        data = Data(cfg)
        data.check_outside(args.output_dir)
        return Subject(data.title, data.split(args.split, True), data.name, data.is_benchmark)

    options = {"DATASET.LIMIT": args.limit or -1, "SEED": args.seed}
    return with_data(configure(name, None, options, _root(args)), read, args.download)


def _distinct(subjects: list["Subject"]) -> list["Subject"]:
    return [subject for place, subject in enumerate(subjects) if subject not in subjects[:place]]


def _fitting_subject(args: argparse.Namespace) -> "Subject | None":
    if "temperature" not in args.studies or args.temperature is not None:
        return None
    try:
        return _subject(args.fit_on, args)
    except MissingError as error:
        raise MissingError(
            f"{error}\nThe temperature is fitted on {args.fit_on}. Choose another data set with "
            "--fit-on, or give --temperature."
        ) from None


def _class_lists(args: argparse.Namespace) -> dict[str, list[str]]:
    from ctpt.experiments.downloads import benchmark_named

    lists: dict[str, list[str]] = {}
    for name in dict.fromkeys(args.datasets):
        if name.lower().endswith(".txt"):
            title, classes = Path(name).stem, class_names(name)
        elif Path(name).name == name and (benchmark := benchmark_named(name)):
            title = benchmark.name
            classes = benchmark.namer(benchmark, Path(_root(args)).expanduser().absolute())
        else:
            subject = _subject(name, args)
            title, classes = subject.title, subject.split.classes
        if len(classes) < 2:
            raise InputError(f"{name} must name at least two classes, got {classes}.")
        lists[name if title in lists else title] = classes
    if len(lists) < 2:
        raise InputError("ranks compares the first data set with the others, so it needs two.")
    return lists


def _ranks(lists: dict[str, list[str]], plan: "Plan", args: argparse.Namespace) -> "Finding":
    from ctpt.paper.measure import dispersions
    from ctpt.paper.plots.ranking import rank_correlation

    model = model_arguments(args)
    atfd = {title: dispersions(classes, plan.prompts, model) for title, classes in lists.items()}
    return rank_correlation(plan.prompts, atfd)


def _save(name: str, finding: "Finding", plan: "Plan", args: argparse.Namespace) -> None:
    from ctpt.model.hardware import Hardware
    from ctpt.model.weights import backbone_name
    from ctpt.tables import render_records

    settings = {key: vars(args)[key] for key in ("datasets", "split", "limit", "views")}
    settings["backbone"] = backbone_name(args.backbone)
    settings["precision"] = Hardware.select(args.device, args.precision).precision
    if name == "temperature" and args.temperature is None:
        settings["fit_on"] = args.fit_on
    path = args.output_dir.expanduser() / name
    finding.save(path, settings | asdict(plan))
    print(f"{name}: {path}.png, .pdf, .json and .csv")
    if finding.summary:
        print(render_records(finding.summary, "text"))
