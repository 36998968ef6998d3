"""DANCE+ on stored features: its gain beside DANCE's, its ablation, or its safety on awkward streams.

Each file is an .npz with `image_features` [N, d], `labels` [N], `text_cupl` or else `text_template` [C, d], and for a
stream of several domains `domains` [N]. Cells are gains over zero-shot in points, as a mean over the orders.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import header, row

from dance_lightning import create_method
from dance_lightning.metrics import CalibrationError

Stream = dict[str, np.ndarray]
Choice = Callable[[Stream, np.ndarray, np.random.Generator], np.ndarray]  # which of the shuffled samples, in order

ABLATION = {
    "all parts": {},
    "no prototypes": {"alpha": 0},
    "no votes": {"gamma": 0},
    "no balancing": {"balance": 0},
    "no whitening": {"whiten": False},
    "no novelty weights": {"weigh_novelty": False},
    "one round": {"rounds": 1},
}


def ranks(stream: Stream, order: np.ndarray, rng: np.random.Generator, key: str = "labels") -> np.ndarray:
    """Each sample's class, or domain, as its place from 0 to 1 in a random order of them."""
    count = stream[key].max() + 1
    return rng.permutation(count)[stream[key][order]] / count


SHAPES: dict[str, Choice] = {
    "shuffled": lambda stream, order, rng: order,
    "sorted by class": lambda stream, order, rng: order[ranks(stream, order, rng).argsort(kind="stable")],
    "a tenth of the classes": lambda stream, order, rng: order[ranks(stream, order, rng) < 0.1],
    "half of the classes": lambda stream, order, rng: order[ranks(stream, order, rng) < 0.5],
    "long tail, 50 to 1": lambda stream, order, rng: order[rng.random(len(order)) < 0.02 ** ranks(stream, order, rng)],
    "first 200 samples": lambda stream, order, rng: order[:200],
    "domains in sequence": lambda stream, order, rng: order[
        ranks(stream, order, rng, "domains").argsort(kind="stable")
    ],
}


def score(stream: Stream, orders: int, shape: str, name: str, **settings: Any) -> np.ndarray:
    """Accuracy and ECE in percent, as means over the orders."""
    text, scores = torch.from_numpy(stream.get("text_cupl", stream["text_template"])), []
    for seed in range(1, orders + 1):
        rng = np.random.default_rng(seed)
        order = SHAPES[shape](stream, rng.permutation(len(stream["labels"])), rng)
        features, labels = (torch.from_numpy(stream[key][order]) for key in ("image_features", "labels"))
        method = create_method(name, text, **settings)
        logits = torch.stack([method.step(feature[None]).logits for feature in features])
        scores.append([float((logits.argmax(1) == labels).float().mean()), float(CalibrationError()(logits, labels))])
    return 100 * np.mean(scores, axis=0)


def gains(streams: list[Stream], title: str, orders: int, shape: str, **settings: Any) -> None:
    cells = [
        (score(stream, orders, shape, "dance_plus", **settings) - score(stream, orders, shape, "zero_shot"))[0]
        for stream in streams
    ]
    row(title, *(f"{cell:+.1f}" for cell in (*cells, np.mean(cells))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["accuracy", "ablation", "safety"])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--orders", type=int, default=3)
    parser.add_argument("--without", choices=["earn_trust", "follow_runs"], help="for safety: a guard to switch off")
    parser.add_argument("--shapes", choices=SHAPES, nargs="+", default=list(SHAPES)[1:-1], help="for safety")
    given = parser.parse_args()
    streams = {file.stem: dict(np.load(file)) for file in given.files}
    if given.table == "accuracy":
        header("Stream", "Zero-shot", "DANCE", "DANCE+", "ECE, zero-shot", "ECE, DANCE", "ECE, DANCE+")
        for title, stream in streams.items():
            scores = [score(stream, given.orders, "shuffled", name) for name in ("zero_shot", "dance", "dance_plus")]
            row(title, *(f"{value:.1f}" for value in np.transpose(scores).flatten()))
    else:
        header("", *streams, "Mean")
        for title, settings in ABLATION.items() if given.table == "ablation" else ():
            gains([*streams.values()], title, given.orders, "shuffled", **settings)
        for shape in given.shapes if given.table == "safety" else ():
            gains([*streams.values()], shape, given.orders, shape, **{given.without: False} if given.without else {})
