"""One archive from the mirror to the disk: resumed where it stopped, and checked."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.file_download import http_get
from tqdm import tqdm

from ctpt.errors import InputError, MissingError
from ctpt.files import file_digest
from ctpt.hub import limit_timeout

from .mirror import REPOSITORY, REVISION, Archive


@dataclass(frozen=True)
class Remote:
    """An archive as the mirror has it."""

    archive: Archive
    url: str
    size: int
    sha256: str | None


def address(archive: Archive) -> str:
    return hf_hub_url(REPOSITORY, archive.file, revision=REVISION)


def locate(archive: Archive) -> Remote:
    """Ask the mirror for the size. Where we know no checksum, the one that it states serves."""
    url = address(archive)
    with _reaching(url, "Check the connection, or set HF_ENDPOINT to a mirror."):
        found = get_hf_file_metadata(url, token=False, timeout=limit_timeout())
    if not found.size or archive.size not in (None, found.size):
        raise InputError(f"{url} is not the expected archive: it has {found.size or 0:,} bytes.")
    stated = found.etag if re.fullmatch("[0-9a-f]{64}", found.etag or "") else None
    return Remote(archive, url, found.size, archive.sha256 or stated)


def download(remote: Remote, folder: Path) -> Path:
    """The whole archive, in `folder`. `hf_hub_download` would start afresh after a Ctrl-C."""
    path = folder / f"{remote.archive.file}.{REVISION[:8]}.download"
    with path.open("ab") as file:
        have = file.tell() if file.tell() <= remote.size else 0
        file.truncate(have)
        file.seek(have)
        require_space(folder, remote.size - have, f"Downloading {remote.archive.file}")
        with _reaching(remote.url, "Run the same command again to go on from here."):
            http_get(
                remote.url,
                file,
                resume_size=have,
                headers={"Accept-Encoding": "identity"},
                expected_size=remote.size,
                displayed_filename=remote.archive.file,
            )
    if remote.sha256 and (found := file_digest(path)) != remote.sha256:
        path.unlink()
        raise InputError(
            f"{remote.url} arrived with the SHA-256 {found}, not {remote.sha256}, and was deleted."
        )
    return path


def require_space(folder: Path, size: int, task: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(f"{task} takes {in_units(size)}, but {folder} has {in_units(free)} free.")


def in_units(size: int) -> str:
    return tqdm.format_sizeof(size, "B")


@contextmanager
def _reaching(url: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the types depend on which HTTP library the client uses
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise MissingError(f"Cannot download {url} ({cause}). {advice}") from None
