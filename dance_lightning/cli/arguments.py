"""Reading config files as people save them, and gathering the method and its settings from files and flags.

jsonargparse fills in a class's defaults, which hides what the user gave from the presets, and it carries settings of
the same name over to another class. So the method's settings are gathered here, and reach it as one argument.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dance_lightning.choice import split_choice
from dance_lightning.errors import InputError, first_few
from dance_lightning.files import parse_document, read_document

METHOD = "--model.method"
CONFIG_FLAGS = ("--config", "-c")
SECTIONS = ("model", "data", "trainer")
PACKAGE = Path(__file__).parents[1]
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"  # wheel or checkout


def command_parser(command: str, description: str, passes_on: bool = False) -> argparse.ArgumentParser:
    epilog = "Any other option is one of `test`, and applies to every run." if passes_on else None
    return argparse.ArgumentParser(f"dance-lightning {command}", None, description, epilog, allow_abbrev=False)


def parse_own(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """A command's own options, and those for ``test``, whose values ``parse_known_args`` would take for its own."""
    own: list[str] = []
    passed: list[str] = []
    value_follows = False
    for token in arguments:
        is_flag = token.startswith("--") or token in ("-c", "-h")
        foreign = token.partition("=")[0] not in parser._option_string_actions if is_flag else value_follows
        (passed if foreign else own).append(token)
        value_follows = foreign and is_flag and "=" not in token
    return parser.parse_args(own), passed


def find_packaged(name: str, folder: str) -> Path:
    """The user's file, or else the one of that name among the package's configs or sweeps."""
    path = Path(name).expanduser()
    packaged = CONFIGS.with_name(folder) / f"{path.name.removesuffix('.yaml')}.yaml"
    if not path.is_file() and path.parent in (Path(), Path(folder)) and packaged.is_file():
        return packaged
    if not path.exists():
        names = first_few(sorted(file.name for file in packaged.parent.glob("*.yaml")), 20)
        raise InputError(f"There is no {folder.removesuffix('s')} file {name}. Those built in are {folder}/{names}.")
    return path


def expand_arguments(arguments: Sequence[str]) -> list[str]:
    """The same arguments, with each config inline as JSON and the method last.

    Settings in a config that names a method belong to that method: naming another one later drops them.

    >>> expand_arguments(["--model.method.beta", "2", "--data.limit=5", "--model.method", "dpe"])
    ['--data.limit=5', '--model.method={"class_path": "dpe", "init_args": {"beta": 2}}']
    """
    expanded: list[str] = []
    choices: list[Any] = []
    tokens = iter(arguments)
    for token in tokens:
        flag, equals, value = token.partition("=")
        of_method = f"{flag}.".startswith(f"{METHOD}.") and flag != f"{METHOD}.help"
        if not of_method and flag not in CONFIG_FLAGS and flag[2:] not in SECTIONS:
            expanded.append(token)
            continue
        if not equals and (value := next(tokens, "--")).startswith("--"):
            raise InputError(f"{flag} needs a value.")
        config = parse_document(value, flag) if of_method else _load(value)
        config = _nested(config if flag in CONFIG_FLAGS else {flag[2:]: config})
        if isinstance(model := config.get("model"), dict) and "method" in model:
            choices.append(model.pop("method"))
        for section in SECTIONS:
            if not isinstance(config.get(section), dict | None):
                raise InputError(f"In {value}, {section} must hold settings, as in `data: {{name: dtd}}`.")
        if config := {key: value for key, value in config.items() if value or key not in SECTIONS}:
            expanded.append(f"--config={json.dumps(config, default=str, ensure_ascii=False)}")
    return [*expanded, f"{METHOD}={json.dumps(_merge(choices), default=str)}"]


def _merge(choices: list[Any]) -> dict[str, Any]:
    named = [split_choice(choice) for choice in choices if choice is not None]
    method = next((name for name, _ in reversed(named) if name), None)
    settings: dict[str, Any] = {}
    for name, given in named:
        if name is None or name.lower() == str(method).lower():
            settings |= given
    return {"class_path": method, "init_args": settings}


def _load(config: str) -> dict[str, Any]:
    """A config given inline, as a file, or by the name of one that the package carries."""
    if config.lstrip().startswith("{"):
        document = parse_document(config, "the inline config")
    else:
        document = read_document(find_packaged(config, "configs"))
    if not isinstance(document, dict | None):
        raise InputError(f"{config} must hold settings, such as `data: {{name: dtd}}`.")
    return document or {}


def _nested(config: dict[Any, Any]) -> dict[str, Any]:
    """Turn dotted keys, which sweeps write, into nested ones."""
    nested: dict[str, Any] = {}
    for key, value in config.items():
        first, dot, rest = str(key).partition(".")
        value = {rest: value} if dot else value
        nested[first] = _combined(nested.get(first), _nested(value) if isinstance(value, dict) else value)
    return nested


def _combined(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _combined(old.get(key), new[key]) if key in new else old[key] for key in old | new}
    for name, settings in ((old, new), (new, old)):  # `method: dpe` beside `method.alpha: 2`
        if isinstance(name, str) and isinstance(settings, dict):
            return {"class_path": name, **settings}
    return new
