"""LightningCLI, with the presets resolved into the config that is printed and saved."""

import argparse
import difflib
import logging
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from jsonargparse import ActionYesNo
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from dance_lightning.callbacks.progress import StreamProgress
from dance_lightning.choice import default_method, split_choice
from dance_lightning.datamodule import MAX_SEED, StreamDataModule
from dance_lightning.errors import InputError, check_range
from dance_lightning.methods.registry import find_method
from dance_lightning.module import AdaptationModule
from dance_lightning.protocol import FILE_OPTIONS

TRAINER_DEFAULTS = {"devices": 1, "inference_mode": False, "enable_checkpointing": False, "enable_model_summary": False}
FOLDER_SETTINGS = ("cache_dir", "data.root", "data.generated")

UNKNOWN_SETTING = r"unrecognized arguments: -*([^\s=]+)|Group '(.+)' does not accept option '(.+)'|Option '(.+)' is not"
WRONG_TYPE = r'Parser key "([\w.]+)".*(?:Given|Got) value: ([^\n]*)$'
KINDS = {
    "a <class 'int'>": "a whole number",
    "a <class 'float'>": "a number",
    "a <class 'bool'>": "true or false",
    "a <class 'str'>": "text (put quotes around a number)",
    "list[str]": "a list such as [a, b]",
}


class StreamCLI(LightningCLI):
    """Parses one command's arguments and builds its module, data module and Trainer. The command then runs them."""

    model: AdaptationModule
    datamodule: StreamDataModule

    def __init__(self, command: str, arguments: list[str], description: str) -> None:
        self.command = command
        self.stage = "predict" if command == "predict" else "test"
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", ".*(does not have many workers|LeafSpec|sync_dist=True)", module="lightning")
        try:
            super().__init__(
                AdaptationModule,
                StreamDataModule,
                save_config_callback=None,  # the run folder saves it
                trainer_defaults=TRAINER_DEFAULTS,
                parser_kwargs={
                    "prog": f"dance-lightning {command}",
                    "usage": "%(prog)s [--config FILE] [options]",
                    "description": description,
                    "print_config": None,
                    "exit_on_error": False,
                    "allow_abbrev": False,
                },
                args=arguments,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except argparse.ArgumentError as error:
            raise InputError(self._explain(str(error))) from None

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--print_config", action="store_true", help="Print the resolved settings and exit.")
        parser.add_argument("--model.method.help", dest="method_help", action="store_true", help="List its settings.")
        parser.add_argument("--seed_everything", type=int, default=1, help="The seed of the stream's order.")
        parser.add_argument("--output", type=str | None, help="The run folder. Default: a fresh one under runs/.")
        parser.add_argument(
            "--cache_dir", type=str | None, help="Where features are stored. Default: your cache folder."
        )
        switch: dict[str, Any] = {"action": ActionYesNo, "nargs": "?"}
        parser.add_argument(
            "--save_state",
            default=self.command == "predict",
            help="Write the adapted state to the run folder.",
            **switch,
        )
        if self.command == "prepare":
            parser.add_argument("--check_images", default=False, help="Also decode every image of the run.", **switch)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.link_arguments("seed_everything", "data.seed")
        parser.link_arguments("cache_dir", "data.cache_dir")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = config = parser.parse_args(args)
        print_config, method_help = config.pop("print_config"), config.pop("method_help")
        if method_help:
            _print_settings(split_choice(config.model.method)[0] or default_method(config.data.name))
            sys.exit()
        check_range("seed_everything", config.seed_everything, 0, MAX_SEED)

        for key in (*FOLDER_SETTINGS, *FILE_OPTIONS):  # so that the saved config replays from any folder
            if isinstance(config[key], str) and (key in FOLDER_SETTINGS or Path(config[key]).is_file()):
                config[key] = str(Path(config[key]).expanduser().absolute())
        data = StreamDataModule(**config.data.as_dict())
        data.tuned_on_test |= "WANDB_SWEEP_ID" in os.environ and data.split == "test"  # W&B's agent started this run
        plan = AdaptationModule(**config.model.as_dict()).plan_for(data)
        config.model.method = plan.config()
        for key, value in data.resolve(plan.inputs, self.stage).items():
            config.data[key] = value
        if print_config:
            print(self.config_yaml(), end="")
            sys.exit()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = self.config_init.trainer
        given = settings.callbacks
        callbacks = [*given] if isinstance(given, list) else [given] if given else []
        progress = kwargs.get("enable_progress_bar", settings.enable_progress_bar) is not False
        if progress and not any(isinstance(callback, ProgressBar) for callback in callbacks):
            callbacks.append(StreamProgress())
        # W&B is attached once the run has a folder. By default `predict` sends nothing anywhere.
        self.wants_wandb = settings.logger is True or (settings.logger is None and self.command == "test")
        logger = False if settings.logger in (None, True) else settings.logger
        try:
            return super().instantiate_trainer(**{"callbacks": callbacks, "logger": logger, **kwargs})
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise InputError(f"In the trainer's settings: {error}") from None

    def config_yaml(self) -> str:
        """The resolved settings. They replay the run into a fresh folder."""
        config = self.config.clone()
        config.output = None
        return self.parser.dump(config, skip_unset=True)

    def _explain(self, message: str) -> str:
        """Put jsonargparse's commonest messages in one line, and suggest the setting that was probably meant."""
        actions = {action.dest: action for action in self.parser._actions}
        if found := re.search(UNKNOWN_SETTING, message):
            name = ".".join(filter(None, found.groups()))
            nearest = [known for known in actions if known.endswith(f".{name}")]
            nearest = nearest or difflib.get_close_matches(name, actions, n=1)
            return f"Unknown setting {name!r}. " + (f"Did you mean {nearest[0]!r}?" if nearest else "See --help.")
        if (found := re.search(WRONG_TYPE, message, re.DOTALL)) and found[1] in actions:
            expected = (
                ", or ".join(words for kind, words in KINDS.items() if kind in message) or "another kind of value"
            )
            return f"{found[1]} cannot be {found[2]!r}: it takes {expected}. {actions[found[1]].help or ''}"
        return message


def _print_settings(method: str) -> None:
    print(
        f"The settings of {method}, with their shared defaults. A benchmark's preset replaces some: see --print_config."
    )
    for name, field in find_method(method).settings_type.model_fields.items():
        print(f"  --model.method.{name} (default: {field.default})\n      {field.description or ''}")
