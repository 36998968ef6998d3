"""What ``test``, ``predict`` and ``prepare`` do."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.utilities import rank_zero_only
from tqdm import tqdm

from dance_lightning.backbone.encoder import load_tokenizer
from dance_lightning.callbacks.curves import wandb_logger
from dance_lightning.callbacks.progress import summary_table
from dance_lightning.callbacks.run_folder import RunFolder
from dance_lightning.cli.parser import StreamCLI
from dance_lightning.data.images import UnreadableImage
from dance_lightning.datamodule import Stream
from dance_lightning.errors import InputError
from dance_lightning.files import parse_document
from dance_lightning.module import check_trainer


def execute(cli: StreamCLI, output: str | Path | None, **wandb_arguments: Any) -> RunFolder:
    """One run into a folder. Bad input is refused before the folder, a W&B run or a model exists."""
    module, data, trainer = cli.model, cli.datamodule, cli.trainer
    folder = RunFolder(output, cli.config.save_state)
    check_trainer(trainer)
    module.prepare(data, cli.stage)
    trainer.callbacks.append(folder)  # type: ignore[attr-defined]
    # Loggers take their rank from the environment, which may speak of a larger job than this run.
    rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
    with ExitStack() as stack:
        if trainer.is_global_zero:
            config = cli.config_yaml()
            path = folder.claim(f"{data.name}_{module.plan.name.rpartition('.')[2]}", config)
            stack.enter_context(_logging(cli, path, config, wandb_arguments))
        else:
            logging.getLogger("dance_lightning").setLevel(logging.ERROR)  # rank 0 gives the same notices
        stream(cli)
    return folder


def stream(cli: StreamCLI) -> None:
    on_start = LambdaCallback(on_test_start=_obey_sigterm, on_predict_start=_obey_sigterm)
    cli.trainer.callbacks.append(on_start)  # type: ignore[attr-defined]
    if cli.stage == "test":
        cli.trainer.test(cli.model, datamodule=cli.datamodule, verbose=False)
    else:
        cli.trainer.predict(cli.model, datamodule=cli.datamodule, return_predictions=False)


def run(cli: StreamCLI) -> None:
    """``test`` or ``predict``."""
    check_launcher(cli.trainer.world_size)
    folder = execute(cli, cli.config.output)
    if not cli.trainer.is_global_zero:
        return
    module, data, path = cli.model, cli.datamodule, folder.path
    results = folder.results
    print(f"\n{results['method']} with {results['backbone']}, {results['views']} view{'s' * (results['views'] > 1)}")
    if results["accuracy"] is None:
        print(f"Classified {results['samples']:,} images: {path / 'predictions.csv'}")
    else:
        print(summary_table(results, by_segment=bool(module.stream.samples[0].segment) or data.order == "correlated"))
    print(*results["notes"], f"Report: {path / 'report.html'}", sep="\n")


def prepare(cli: StreamCLI) -> None:
    """Fetch all that the same arguments to ``test`` would, so that it can then run without a network."""
    module, data = cli.model, cli.datamodule
    module.prepare(data, "predict" if data.classes and data.name == "folder" else "test")
    load_tokenizer(module.weights.name)  # some are downloaded too
    if cli.config.check_images:
        _check_images(module.stream)
    checked = "decoded" if cli.config.check_images else "found"
    ready = f"Ready: {len(module.stream.samples):,} images {checked}, the prompts, and {module.weights.name}'s weights."
    print(*module.stream.images.notes, ready, sep="\n")


def check_launcher(ranks: int) -> None:
    """Processes that torchrun started, but that the Trainer does not know of, would each do the whole job."""
    if "TORCHELASTIC_RUN_ID" in os.environ and (started := int(os.environ["WORLD_SIZE"])) != ranks:
        raise InputError(
            f"torchrun started {started} processes, and the Trainer expects {ranks}. "
            "Set --trainer.devices to --nproc_per_node, and --trainer.num_nodes to --nnodes."
        )


def _obey_sigterm(*_: Any) -> None:
    """Lightning's own handler exits with status 0, as if the run had finished, or waits for ranks that wait for it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))


@contextmanager
def _logging(cli: StreamCLI, folder: Path, config: str, wandb_arguments: dict[str, Any]) -> Iterator[None]:
    """Give the loggers the config, and close the W&B run, which would otherwise swallow the next one's figures."""
    if cli.wants_wandb:
        cli.trainer.logger = wandb_logger(folder, name=folder.name, **wandb_arguments)
    for logger in cli.trainer.loggers:
        logger.log_hyperparams(parse_document(config, "config.yaml"))
    failed = True
    try:
        yield
        failed = False
    finally:
        if cli.trainer.loggers:
            wandb.finish(exit_code=int(failed))


def _check_images(stream: Stream) -> None:
    faults = []
    for sample in tqdm(stream.samples, desc="Checking images", unit="image"):
        try:
            stream.images.load(sample)
        except UnreadableImage as error:
            faults.append(str(error))
    if faults:
        raise InputError(
            f"{len(faults):,} of {len(stream.samples):,} images cannot be read. "
            "Replace or remove them, or run with --data.skip_unreadable true.\n" + "\n".join(faults)
        )
