"""The reader of ImageNet and its four variants, which keep a folder for each class."""

from pathlib import Path

from ctpt.errors import InputError
from ctpt.images.listing import list_images, subfolders
from ctpt.names.ids import WORDNET_ID
from ctpt.names.lists import read_entries
from ctpt.names.wordnet import imagenet_names
from ctpt.paths import is_dir
from ctpt.split import Sample, Split

from .layout import Benchmark


def read_imagenet(benchmark: Benchmark, root: Path, which: str) -> Split:
    """Labels follow the sorted WordNet ids. ImageNet's own test split is its `val` folder."""
    inner = "" if benchmark.test_only else "train" if which == "train" else "val"
    folders = [path / inner for path in benchmark.image_folders(root) if is_dir(path / inner)]
    if not folders:
        raise benchmark.missing(root, f"{Path(benchmark.images, inner)} is missing")
    names = class_names(benchmark, root)
    numbered = {str(number): wnid for number, wnid in enumerate(sorted(names))}  # as in ImageNetV2
    by_wnid = {numbered.get(path.name, path.name): path for path in subfolders(folders[0])}
    wnids = sorted(by_wnid.keys() & names.keys())
    if len(wnids) != benchmark.classes:
        problem = f"{folders[0]} has {len(wnids):,} class folders, not {benchmark.classes:,}"
        raise benchmark.missing(root, problem)
    samples = []
    for label, wnid in enumerate(wnids):
        if not (images := list_images(by_wnid[wnid])):
            raise benchmark.missing(root, f"{by_wnid[wnid]} has no images")
        samples += [Sample(image, label) for image in images]
    return Split([names[wnid] for wnid in wnids], samples)


def imagenet_classes(benchmark: Benchmark, root: Path) -> list[str]:
    """The names by label. Only the folders can say which classes a 200-way variant has."""
    names = class_names(benchmark, root)
    if len(names) == benchmark.classes:
        return [names[wnid] for wnid in sorted(names)]
    return read_imagenet(benchmark, root, "test").classes


def class_names(benchmark: Benchmark, root: Path) -> dict[str, str]:
    """Names by WordNet id: from `classnames.txt` where there is one, else OpenAI's, as in CoOp."""
    path = benchmark.find_file(root, "classnames.txt")
    if path is None:
        return imagenet_names()
    names = {}
    for where, ids, name in read_entries(str(path)):
        if not (wnid := next(filter(WORDNET_ID.fullmatch, ids), None)):
            raise InputError(f"{where} is not a WordNet id and a name. Mend or delete the file.")
        names[wnid] = name
    if len(names) < benchmark.classes:
        raise InputError(f"{path} names {len(names):,} classes, not {benchmark.classes:,}.")
    return names
