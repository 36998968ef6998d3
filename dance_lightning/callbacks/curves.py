"""Sending the curves and the summary to the Trainer's loggers, and a W&B logger that works without a login."""

import logging
import os
from pathlib import Path
from typing import Any

import wandb
from lightning import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from dance_lightning.errors import InputError
from dance_lightning.marks import TUNED

logger = logging.getLogger(__name__)


class CurveLogger(Callback):
    """Logs each metric's running value against the number of samples. Every ``AdaptationModule`` attaches one."""

    def on_test_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._sent = 0

    def on_test_batch_end(self, trainer: Trainer, pl_module: Any, *args: Any, **kwargs: Any) -> None:
        for point in pl_module.scoreboard.curves[self._sent :]:
            for target in trainer.loggers:
                target.log_metrics(point, step=point["samples"])
            self._sent += 1

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if scores := pl_module.scoreboard.scores():
            summary = {
                **scores,
                "gain": round(scores["accuracy"] - scores["zero_shot_accuracy"], 4),
                "samples": len(pl_module.scoreboard.records),
                "skipped": len(pl_module.scoreboard.skipped),
                "tuned_on_test": pl_module.data.tuned_on_test,
                "split_hash": pl_module.stream.images.split_hash(),
                "published_split": pl_module.stream.images.published,
            }
            for target in trainer.loggers:
                if isinstance(target, WandbLogger):
                    target.experiment.summary.update(summary)
                    if summary["tuned_on_test"]:
                        target.experiment.tags = (*(target.experiment.tags or ()), TUNED)


def wandb_logger(folder: str | Path, silent: bool = False, **arguments: Any) -> WandbLogger:
    """Start a W&B run, and never prompt. With no working login it is written to ``folder``, for ``wandb sync``.

    ``arguments`` go to ``wandb.init``.
    """
    arguments.setdefault("project", os.environ.get("WANDB_PROJECT", "dance_lightning"))
    if wandb.setup().settings.mode == "online" and not _logged_in():
        arguments["mode"] = "offline"
    settings = wandb.Settings(quiet=True, silent=silent, console="off")
    try:
        run = wandb.init(dir=Path(folder).absolute(), settings=settings, **arguments)  # its service has its own cwd
    except wandb.Error as error:
        raise InputError(f"W&B cannot start the run: {error}\nCorrect that, or set WANDB_MODE=offline.") from error
    run.define_metric("*", step_metric="samples")
    return WandbLogger(experiment=run, save_dir=folder)


def _logged_in() -> bool:
    try:
        return wandb.login(prompt=False)
    except wandb.Error as error:
        logger.warning(f"W&B runs offline, because the login did not work: {error}")
        return False
