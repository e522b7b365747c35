"""The reader of ImageNet and its four variants, which keep a folder for each class."""

from pathlib import Path

from ctpt.errors import InputError
from ctpt.files import read_lines
from ctpt.images.decode import list_images
from ctpt.split import Sample, Split

from .folder import subfolders
from .layout import Benchmark


def read_imagenet(benchmark: Benchmark, root: Path, which: str) -> Split:
    """Labels follow the sorted WordNet ids. ImageNet's own test split is its `val` folder."""
    inner = "" if benchmark.test_only else "train" if which == "train" else "val"
    folders = [path / inner for path in benchmark.image_folders(root) if (path / inner).is_dir()]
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
        from open_clip import IMAGENET_CLASSNAMES  # both take seconds to import
        from timm.data import ImageNetInfo

        return dict(zip(ImageNetInfo().label_names(), IMAGENET_CLASSNAMES, strict=True))
    names = {}
    for line in read_lines(path):
        wnid, _, name = line.partition(" ")
        if not (name and wnid[0] == "n" and wnid[1:].isdigit()):
            raise InputError(f"{path}: the line {line!r} is not a WordNet id and a name.")
        names[wnid] = name
    if len(names) < benchmark.classes:
        raise InputError(f"{path} names {len(names):,} classes, not {benchmark.classes:,}.")
    return names
