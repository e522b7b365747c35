"""From the mirror to CoOp's layout. A benchmark's folder appears whole, by one rename."""

import shlex
import shutil
from pathlib import Path

from ctpt.errors import InputError, MissingError
from ctpt.experiments.folder import sole_writer
from ctpt.paths import exists

from .layout import Benchmark, listing
from .mirror import ARCHIVES, IMAGENET_STEPS, Archive
from .transfer import Remote, download
from .unpack import unpack
from .verify import Findings, verify

DOWNLOADS = ".ctpt-downloads"  # under the root, so that the rename stays on one file system


def archive_of(benchmark: Benchmark, root: Path) -> Archive:
    """The benchmark's archive, or an error with the steps to take by hand."""
    if benchmark.name not in ARCHIVES:
        paths = {"root": root, "folder": root / benchmark.images}
        quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
        raise MissingError(IMAGENET_STEPS.format(**quoted))
    return ARCHIVES[benchmark.name]


def install(benchmark: Benchmark, remote: Remote, root: Path) -> Findings:
    downloads = root / DOWNLOADS / benchmark.home
    staging = downloads / "unpacked"
    with sole_writer(downloads):
        shutil.rmtree(staging, ignore_errors=True)  # what a killed process left
        archive = download(remote, downloads)
        try:
            findings = _stage(benchmark, archive, staging)
            (staging / benchmark.home).rename((root / benchmark.home).resolve())
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        archive.unlink()
    return findings


def _stage(benchmark: Benchmark, archive: Path, staging: Path) -> Findings:
    """Make `staging` a data root that holds the benchmark, checked."""
    raw = staging / "raw"
    raw.mkdir(parents=True)
    unpack(archive, raw)
    kept = f"Nothing was installed. The zip file is kept as {archive}"
    top = _top_folder(benchmark, raw)
    if top is None:
        raise InputError(f"The archive has no {benchmark.images}: {listing(raw)}. {kept}")
    top.rename(staging / benchmark.home)
    findings = verify(benchmark, staging)
    if findings.problems:
        raise InputError("\n".join([*findings.problems, kept]))
    return findings


def _top_folder(benchmark: Benchmark, raw: Path) -> Path | None:
    """The folder that plays the benchmark's own, whatever the archive calls it."""
    landmark = benchmark.images.partition("/")[2] or benchmark.split_file
    folders = [raw, *raw.glob("*"), *raw.glob("*/*")]
    return next((folder for folder in folders if exists(folder / landmark)), None)
