"""Reading the text files that people save, writing files whole or not at all, and naming content."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

import ftfy
import xxhash
from ruamel.yaml import YAML, YAMLError

from dance_lightning.errors import InputError


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16 or Windows-1252 text, with or without a byte order mark. Lines end in ``\\n``."""
    try:
        text, _ = ftfy.guess_bytes(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is damaged or is not text. Save it again as UTF-8.") from error
    return ftfy.fixes.fix_line_breaks(text).removeprefix("\ufeff")


def read_document(path: Path, *, all_text: bool = False) -> Any:
    """Parse a JSON or YAML file. With ``all_text``, YAML's ``true`` and ``007`` stay the names they look like."""
    return parse_document(read_text(path), str(path), all_text=all_text)


def parse_document(text: str, source: str, *, all_text: bool = False) -> Any:
    """As :func:`read_document`, for text that came from ``source``. A YAML key that is given twice is refused."""
    try:
        if source.lower().endswith(".json"):
            return json.loads(text)
        return YAML(typ="base" if all_text else "safe", pure=True).load(text)
    except json.JSONDecodeError as error:
        raise InputError(f"Cannot parse line {error.lineno} of {source} as JSON: {error.msg}.") from error
    except YAMLError as error:
        line = f"line {mark.line + 1} of " if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"Cannot parse {line}{source} as YAML: {getattr(error, 'problem', error)}.") from error


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace ``path`` in one step, so that no reader and no crash sees part of a file.

    ``durable`` also waits for the disk, so that the file survives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def digest(*parts: object) -> str:
    """A 128-bit name for JSON-serialisable values."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def file_digest(path: Path) -> str:
    """A 128-bit name for a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
