"""Class names: how they are read from a list, compared, and limited."""

import csv
import io
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dance_lightning.errors import InputError, first_few
from dance_lightning.files import read_document, read_text

MAX_CLASSES = 25_000
COLUMN_TITLES = {"class", "classes", "class name", "class names", "classname", "label", "labels", "name", "category"}


def spoken(name: str) -> str:
    """A name as it goes into a prompt: spaces for underscores, and accents composed as most systems write them."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").split())


def name_key(name: str) -> str:
    """The form in which two spellings of a name are equal.

    >>> name_key(" Sea_Lion") == name_key("sea lion")
    True
    """
    return spoken(name).casefold()


def check_class_count(count: int) -> None:
    if count < 2:
        raise InputError(f"Classifying needs at least two classes, but there {'is one' if count else 'are none'}.")
    if count > MAX_CLASSES:
        raise InputError(f"There are {count:,} classes, and the limit is {MAX_CLASSES:,}. Merge or drop some.")


def read_classes(classes: str | Path | Sequence[str]) -> list[str]:
    """A user's class names, from a list or a file: text with one on each line, one column of CSV, JSON or YAML."""
    listed = _read_file(Path(classes).expanduser()) if isinstance(classes, str | Path) else classes
    if not all(isinstance(name, str) for name in listed):
        raise InputError("Every class name must be text. Put quotes around names that look like numbers.")
    names = [unicodedata.normalize("NFC", name).strip() for name in listed if spoken(name)]
    try:
        check_class_count(len(names))
    except InputError as error:
        where = f" {classes} must have one name on each line." if isinstance(classes, str | Path) else ""
        raise InputError(f"{error}{where}") from None
    if repeated := [repr(key) for key, count in Counter(map(name_key, names)).items() if count > 1]:
        raise InputError(
            f"These classes are named more than once, letter case aside: {first_few(repeated)}. "
            "Give each its own name, since the name is all that CLIP knows of a class."
        )
    return names


def _read_file(path: Path) -> list[str]:
    if not path.exists():
        raise InputError(f"There is no class list {path}. Give a file, or the names as in '[cat, dog, \"747\"]'.")
    suffix = path.suffix.lower()
    if suffix in (".json", ".yaml", ".yml"):
        names = read_document(path, all_text=True)
        if not isinstance(names, list):
            raise InputError(f'{path} must hold a list of class names, such as ["cat", "dog"].')
        return names
    if suffix == ".csv":
        return _read_column(path)
    lines = [line.strip() for line in read_text(path).split("\n")]
    return [line for line in lines if not line.startswith("# ")]


def _read_column(path: Path) -> list[str]:
    rows = [[cell for cell in row if cell.strip(" ;\t")] for row in csv.reader(io.StringIO(read_text(path)))]
    if wide := [number for number, row in enumerate(rows, 1) if len(row) > 1 or ";" in "".join(row).rstrip(";")]:
        raise InputError(f"Line {wide[0]} of {path} has several columns. Keep one, with a class name in each row.")
    names = [row[0].rstrip(";") for row in rows if row]
    return names[1:] if names and name_key(names[0]) in COLUMN_TITLES else names
