"""The grid behind the shared defaults: DANCE's gain over zero-shot on val features, with one view and one template.

Each argument is an .npz file with `image_features` [N, d] in stream order, `labels` [N] and `text_template` [C, d].
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from common import header, row

from dance_lightning import create_method

GRID = {"alpha": (3, 6), "beta": (5, 8), "lr": (5e-5, 2e-4, 6e-4)}  # values of the published presets


def accuracy(stream: dict[str, np.ndarray], name: str, **settings: float) -> float:
    method = create_method(name, torch.from_numpy(stream["text_template"]), **settings)
    predictions = [int(method.step(view[None]).logits.argmax()) for view in torch.from_numpy(stream["image_features"])]
    return 100 * float(np.mean(predictions == stream["labels"]))


if __name__ == "__main__":
    streams = {Path(file).stem: dict(np.load(file)) for file in sys.argv[1:]}
    baselines = np.array([accuracy(stream, "zero_shot") for stream in streams.values()])
    header(*GRID, *streams, "mean", "worst")
    for values in itertools.product(*GRID.values()):
        settings = dict(zip(GRID, values, strict=True))
        gains = [accuracy(stream, "dance", **settings) for stream in streams.values()] - baselines
        row(*values, *(f"{gain:+.2f}" for gain in (*gains, gains.mean(), gains.min())))
