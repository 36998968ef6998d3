"""Running a stream over several orders, and printing Markdown rows. The first run fills the feature store."""

import argparse
import logging
import statistics
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from lightning import Callback, Trainer

from dance_lightning import AdaptationModule, StreamDataModule

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
logging.getLogger("dance_lightning").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="lightning")


def options(description: str | None, **lists: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--root", default="data", help="the folder of datasets")
    parser.add_argument("--cache_dir", help="the feature store")
    parser.add_argument("--orders", type=int, default=5, help="how many seeds, from 1")
    for name, default in lists.items():
        parser.add_argument(f"--{name}", nargs="+", default=default)
    return parser.parse_args()


def run(
    method: str | dict[str, Any], backbone: str, callbacks: Sequence[Callback] = (), runtime: str = "exact", **data: Any
) -> AdaptationModule:
    module = AdaptationModule(method, backbone, runtime=runtime)
    trainer = Trainer(devices=1, logger=False, enable_progress_bar=False, callbacks=list(callbacks))
    trainer.test(module, datamodule=StreamDataModule(**data), verbose=False)
    return module


def over_orders(orders: int, *arguments: Any, **data: Any) -> Iterator[AdaptationModule]:
    return (run(*arguments, seed=seed, **data) for seed in range(1, orders + 1))


def spread(values: Sequence[float], digits: int = 2) -> str:
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(set(values)) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
