"""Accuracy against time per image, on 500 images of Flowers102 val with RN50. It redraws docs/accuracy-and-time.svg.

Each method has its published prompts and views, but at most 20 views. Its time is that of its views in the image tower,
plus its own step. The clock is the process's, on one thread. TPT and DiffTPT are left out.
"""

import statistics
import time
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import torch
from common import header, options, row, run, spread
from lightning import Callback

from dance_lightning.methods import METHODS, resolve

MOST_VIEWS = 20
EPISODIC = ("zero_shot", "ensemble", "gs_bias")  # the order changes nothing


class Clock(Callback):
    def on_test_start(self, *_: Any) -> None:
        self.start = time.process_time()

    def on_test_end(self, _: Any, module: Any) -> None:
        self.seconds = (time.process_time() - self.start) / len(module.stream.samples)


def seconds_per_view(encoder: Any) -> float:
    views = torch.zeros(24, *encoder.weights.preprocess.size, 3, dtype=torch.uint8)
    encoder.encode_images(views[:8])
    start = time.process_time()
    encoder.encode_images(views)
    return (time.process_time() - start) / len(views)


def draw(points: dict[str, tuple[float, float]]) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for (name, point), marker in zip(points.items(), "osD^v<>P*Xphd", strict=False):
        axes.plot(*point, marker, label=name)
    axes.annotate("dance_plus", points["dance_plus"], xytext=(8, 0), textcoords="offset points", va="center")
    axes.set(xlim=(0, None), xlabel="Seconds per image on one core", ylabel="Accuracy (%)")
    axes.set_title("Flowers102 val (500 images), RN50, at most 20 views")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/accuracy-and-time.svg", metadata={"Date": None})


if __name__ == "__main__":
    given = options(__doc__)
    torch.set_num_threads(1)
    data = {"name": "flowers102", "split": "val", "subset": 500, "root": given.root, "cache_dir": given.cache_dir}
    per_view, points = seconds_per_view(run("zero_shot", "RN50", views=MOST_VIEWS, **data).encoder), {}
    header("Method", "Views", "Accuracy", "Seconds per image")
    for name in (name for name in METHODS if name not in ("tpt", "difftpt")):
        inputs = resolve(name, {}, "flowers102", "RN50").inputs
        views, clock = min(inputs.views, MOST_VIEWS), Clock()
        seeds = range(1, 1 + (1 + inputs.patches if name in EPISODIC else given.orders))  # one to store the patches
        runs = [run(name, "RN50", [clock], views=views, seed=seed, **data) for seed in seeds]
        accuracies = [module.scoreboard.scores()["accuracy"] for module in runs]
        points[name] = ((views + inputs.patches) * per_view + clock.seconds, statistics.mean(accuracies))
        row(f"`{name}`", views, spread(accuracies, 1), f"{points[name][0]:.2f}")
    draw(points)
