"""Fetching pinned files. Nothing reaches its final name before it is whole and has passed its checksum."""

import hashlib
import logging
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pooch
from filelock import FileLock

from dance_lightning.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    url: str
    checksum: str  # "md5:...", "sha256:..." or "git:..."
    keep: tuple[str, ...] = ()  # of an archive: the files and folders to take, the one that marks success last
    inner: str | None = None  # of an archive: an archive within it, which holds those

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def matches(self, content: bytes) -> bool:
        algorithm, _, expected = self.checksum.partition(":")
        if algorithm == "git":
            algorithm, content = "sha1", b"blob %d\0" % len(content) + content
        return hashlib.new(algorithm, content).hexdigest() == expected


def is_present(path: Path) -> bool:
    return path.is_file() or (path.is_dir() and any(path.iterdir()))


def fetch(source: Source, folder: Path) -> None:
    """Put the file, or what is kept of the archive, in ``folder``. What is there already is never replaced."""
    wanted = source.keep or (source.name,)
    with _staging(folder) as staging:
        if all(is_present(folder / Path(name).name) for name in wanted):
            return  # another run fetched it while this one waited
        file = _retrieve(source, staging)
        if source.keep:
            logger.info(f"Unpacking {source.name}")
            for archive in [file] + ([staging / source.inner] if source.inner else []):
                _unpack(archive, staging)
        if absent := [name for name in wanted if not (staging / name).exists()]:
            raise InputError(f"{source.url} does not hold {', '.join(absent)}.")
        for name in wanted:
            if not is_present(target := folder / Path(name).name):
                (staging / name).replace(target)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A scratch folder on the target's file system, for one run at a time. It clears what a killed run left."""
    staging = folder / ".downloading"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".download.lock"):
        shutil.rmtree(staging, ignore_errors=True)
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _retrieve(source: Source, staging: Path) -> Path:
    logger.info(f"Downloading {source.url}")
    pooch.get_logger().setLevel(logging.WARNING)
    known_to_pooch = not source.checksum.startswith("git:")
    try:
        checksum = source.checksum if known_to_pooch else None
        file = Path(pooch.retrieve(source.url, checksum, source.name, staging, progressbar=True))
        if not known_to_pooch and not source.matches(file.read_bytes()):
            raise ValueError(source.checksum)
    except ValueError as error:
        raise InputError(f"The download of {source.url} failed its checksum, and was discarded.") from error
    except OSError as error:  # which the errors of `requests` are, too
        cause = error.strerror or getattr(getattr(error, "response", None), "reason", type(error).__name__)
        raise InputError(f"Cannot download {source.url}: {cause}.") from error
    return file


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tarred:
            tarred.extractall(folder, filter="data")
    archive.unlink()
