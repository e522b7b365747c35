"""The runs of a sweep: variants x options x data sets x backbones x seeds, each in its folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ctpt.errors import InputError
from ctpt.experiments.config import values_by_key
from ctpt.experiments.setup import CONFIGS, configure, dataset_label, folder_label
from ctpt.experiments.table_options import TableOptions
from ctpt.experiments.variants import CHECKPOINT, LAMBDA, NODE, PROMPT, Options, Variant
from ctpt.model.checkpoint import find_checkpoint
from ctpt.model.loaders.sources import backbone_label, find_backbone
from ctpt.notes import note

EACH = "each"  # as `train_on`: the data set that is tested

# Options that would make a run something other than its folder's name says, and what to use.
_SET_BY_THE_GRID = {
    "SEED": "--seeds",
    "DATASET.NAME": "--datasets",
    "DATASET.TITLE": "a data set's name in a grid file",
    "DATASET.ROOT": "--root",
    "MODEL.BACKBONE.NAME": "--backbones",
    "OUTPUT_DIR": "--output-dir",
    "TEST.NO_TEST": "--dry-run",
    "RESUME": "`ctpt run`",
    **dict.fromkeys(["TRAINER.NAME", f"{NODE}METHOD"], "the methods of a grid file"),
    **dict.fromkeys([CHECKPOINT, "MODEL.INIT_WEIGHTS"], "--checkpoint"),
}
_OF_TRAINING_TOO = tuple(NODE + key for key in ("PREC", "DEVICE", "OVERWRITE"))
_OF_TESTING = (NODE, "DATASET.LIMIT", "TEST.SPLIT")
_CLASSES = "DATASET.SUBSAMPLE_CLASSES"


class GridData(NamedTuple):
    dataset: str  # a benchmark, a folder or a CSV file
    title: str = ""
    root: str = ""  # in the place of the grid's
    class_names: Any = ""


@dataclass(frozen=True)
class Job:
    dataset: str  # as the user named it
    root: str
    config: str
    options: Options
    training: Job | None = None  # that must come first
    pattern: str = ""  # of a given checkpoint's path, if there is one for each seed
    recipes: dict[str, str] = field(default_factory=dict)  # for what differs between data sets
    row: dict[str, Any] = field(default_factory=dict)  # its `label` and `place` in tables

    @property
    def folder(self) -> Path:
        return Path(self.options["OUTPUT_DIR"])

    def cfg(self, defaults: Options | None = None) -> Any:
        return configure(self.dataset, self.config, (defaults or {}) | self.options, self.root)


class _Cell(NamedTuple):
    """What the jobs of one group have in common."""

    data: GridData
    backbone: str
    seed: int


@dataclass(frozen=True)
class Grid:
    name: str  # of its folder in `output`
    variants: Sequence[Variant]
    datasets: Sequence[str | GridData]
    backbones: Sequence[str] = ("RN50", "ViT-B/16")
    seeds: Sequence[int] = (1, 2, 3)
    options: Options = field(default_factory=dict)  # a list is a run for each of its values
    overrides: Options = field(default_factory=dict)  # one value each, as from a command line
    table: TableOptions = field(default_factory=TableOptions)
    root: str = ""
    output: Path = Path("output")
    train_on: str = "imagenet"
    checkpoints: dict[str, str] = field(default_factory=dict)  # by the training that they replace
    only: Sequence[str] = ()  # the names of the variants to run, if not all

    def groups(self) -> list[list[Job]]:
        """Jobs that share a backbone and view features, together. Every name is checked here."""
        self._check_options()
        distinct = {}  # other inputs under one name stay, and their folder then refuses them
        for data, backbone, seed in product(self.datasets, self.backbones, self.seeds):
            cell = _Cell(GridData(data) if isinstance(data, str) else data, backbone, seed)
            jobs = list({repr(job.options): job for job in self._jobs(cell)}.values())
            distinct[jobs[0].folder, jobs[0].cfg().DATASET.ROOT, find_backbone(backbone)] = jobs
        return list(distinct.values())

    def _check_options(self) -> None:
        shared = values_by_key(self.options).keys() | self.overrides.keys()
        own = {key for row in self.variants for key in values_by_key(row.options)}
        for key in (shared | own) & _SET_BY_THE_GRID.keys():
            raise InputError(f"The sweep sets {key} for each run. Use {_SET_BY_THE_GRID[key]}.")
        for key in sorted(key for key in shared if not any(row.uses(key) for row in self.variants)):
            note(f"No method of {self.name} has a use for {key}.")

    def _jobs(self, cell: _Cell) -> Iterator[Job]:
        rows = [(x, y) for x in self.variants for y in x.settings(self.options, self.overrides)]
        for place, (row, (named, constant)) in enumerate(rows):
            if self.only and row.name not in self.only:
                continue
            if row.start:
                job = self._started(row, row.start, named, constant, cell)
            else:
                job = self._job(row, named, constant, cell, self.name)
            is_own = row.method or row.label
            yield replace(job, row={"label": row.label, "place": place}) if is_own else job

    def _started(
        self, row: Variant, start: Variant, named: Options, constant: Options, cell: _Cell
    ) -> Job:
        """A job that starts from a learned prompt."""
        if given := self.checkpoints.get(start.name):
            job = self._job(row, named, constant, cell, self.name)
            pattern = given.replace("{backbone}", backbone_label(cell.backbone))
            path = find_checkpoint(pattern.replace("{seed}", str(cell.seed)))
            pattern = pattern if "{seed}" in pattern else ""
            return replace(job, options=job.options | {CHECKPOINT: str(path)}, pattern=pattern)
        on_each = self.train_on == EACH
        source = cell if on_each else cell._replace(data=GridData(self.train_on))
        training = self._training(row, start, named, source)
        where = EACH if on_each else dataset_label(training.cfg())
        job = self._job(row, named, constant, cell, self.name, {"ON": where})
        options = job.options | {CHECKPOINT: str(training.folder)}
        recipes = job.recipes | ({"trained_on": EACH} if on_each else {})
        return replace(job, options=options, training=training, recipes=recipes)

    def _training(self, row: Variant, start: Variant, named: Options, cell: _Cell) -> Job:
        both = _OF_TRAINING_TOO if row.method else (LAMBDA, *_OF_TRAINING_TOO)
        given = {k: v for k, v in named.items() if k in both or not k.startswith(_OF_TESTING)}
        # A prompt that is trained on the base classes is tested on the new ones too.
        overrides = {k: given[k] for k in given.keys() & self.overrides.keys() - {_CLASSES}}
        first, *others = start.settings({k: [v] for k, v in given.items()}, overrides)
        if others:
            raise InputError(f"{start.name} has a list of values. Give each start its own method.")
        job = self._job(start, *first, cell, "training")
        return replace(job, options=job.options | {"TEST.NO_TEST": True})

    def _job(
        self,
        variant: Variant,
        named: Options,
        constant: Options,
        cell: _Cell,
        top: str,
        also_named: Options | None = None,
    ) -> Job:
        data, label = cell.data, backbone_label(cell.backbone)
        options = named | constant | _identifying_options(variant, cell)
        job = Job(data.dataset, data.root or self.root, _config_name(variant, label), options)
        dataset, row = (
            dataset_label(job.cfg()),
            folder_label([variant.name], named | (also_named or {})),
        )
        options["OUTPUT_DIR"] = str(self.output / top / dataset / label / row / f"seed{cell.seed}")
        return _with_prompt_files(job, dataset)


def _identifying_options(variant: Variant, cell: _Cell) -> Options:
    options = {"TRAINER.NAME": variant.trainer, "MODEL.BACKBONE.NAME": cell.backbone}
    options |= {"DATASET.TITLE": cell.data.title, "DATASET.CLASS_NAMES": cell.data.class_names}
    options[f"{NODE}METHOD"] = variant.method
    return {key: value for key, value in options.items() if value} | {"SEED": cell.seed}


def _config_name(variant: Variant, backbone: str) -> str:
    """Of the trainer's YAML file."""
    shipped = CONFIGS / "trainers" / variant.trainer / f"{backbone}{variant.config_suffix}.yaml"
    return (backbone if shipped.is_file() else "vit_b16") + variant.config_suffix


def _with_prompt_files(job: Job, dataset: str) -> Job:
    """`{dataset}` in a prompt's path stands for the data set's folder name in the output."""
    given = job.options.get(PROMPT)
    if "{dataset}" not in str(given):
        return job
    patterns = list(map(str, given if isinstance(given, list) else [given]))
    paths = [pattern.replace("{dataset}", dataset) for pattern in patterns]
    recipes = {"prompt_files": " + ".join(patterns)}
    return replace(job, options=job.options | {PROMPT: paths}, recipes=recipes)
