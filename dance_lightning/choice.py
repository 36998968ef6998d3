"""How configs name a method. It is apart from the methods so that reading a config need not import torch."""

from collections.abc import Mapping
from typing import Any

from dance_lightning.errors import InputError

OWN_IMAGES = ("folder", "domains")


def default_method(dataset: str = "folder") -> str:
    """Users' own images get the method that needs no tuning. The paper's datasets, and the demo, get the paper's."""
    return "dance_plus" if dataset.strip().lower() in OWN_IMAGES else "dance"


def split_choice(choice: str | Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The name and settings in ``"dance"`` or ``{"class_path": "dance", "init_args": {...}}``.

    Settings may also stand beside ``class_path``.
    """
    if isinstance(choice, str):
        return choice, {}
    if not isinstance(choice, Mapping) or not isinstance(choice.get("init_args") or {}, Mapping):
        raise InputError(f"The method must be a name, or a class_path with a mapping of init_args, not {choice!r}.")
    settings = dict(choice)
    name, nested = settings.pop("class_path", None), settings.pop("init_args", None)
    if not isinstance(name, str | None):
        raise InputError(f"The method's class_path must be a name, not {name!r}.")
    return name, {**(nested or {}), **settings}
