"""Each online method's step against the plain step: milliseconds a sample, and in brackets how many times as fast.

The plain step keeps no queue. It makes zero residuals and a fresh AdamW, takes DPE's loss over C prototypes through
autograd, steps, and computes the logits again. All take turns on one generated stream with d = 512, with a feature in
every queue, since an empty one saves work. On one thread the clock is the process's, so other load matters little.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from common import header, row
from torch import Tensor

from dance_lightning import Method, create_method
from dance_lightning.methods.graph import GraphedStep

METHODS = ("zero_shot", "dpe", "dance", "dlae", "tda", "bca", "reta", "mcp", "mcp_plus")
FUSED = ("dpe", "dance", "dlae")
DIM, TURNS, PLUS_SAMPLES = 512, 15, 10_000

Step = Callable[[Tensor], object]


def plain_step(text: Tensor, prototypes: Tensor, views: Tensor) -> Tensor:
    residuals = [torch.zeros_like(matrix, requires_grad=True) for matrix in (text, prototypes)]
    optimiser = torch.optim.AdamW(residuals, lr=6e-4, eps=1e-3, weight_decay=0.1)

    def forward() -> tuple[Tensor, Tensor, Tensor]:
        W, V = F.normalize(text + residuals[0], dim=1), F.normalize(prototypes + residuals[1], dim=1)
        return 100 * (W @ views[0]) + 6 * torch.exp(-5 * (1 - V @ views[0])), W, V

    logits, W, V = forward()
    alignment = F.cross_entropy(V @ W.T / 0.01, torch.arange(len(W), device=W.device))
    (0.2 * alignment - (logits.softmax(0) * logits.log_softmax(0)).sum()).backward()
    optimiser.step()
    with torch.no_grad():
        return forward()[0]


def stream(classes: int, samples: int, views: int) -> tuple[Tensor, Tensor, Tensor]:
    """Text, prototypes and ``[N, V, d]`` views whose logits, like CLIP's, are sure of only some samples."""
    torch.manual_seed(0)
    wording, look, directions = torch.randn(DIM), torch.randn(DIM), torch.randn(classes, DIM)
    centres = look + 0.3 * wording + 0.2 * directions
    images = centres[torch.randint(classes, (samples, 1))] + 0.7 * torch.randn(samples, 1, DIM)
    features = (wording + 0.6 * directions, centres, images + 0.2 * torch.randn(samples, views, DIM))
    return tuple(F.normalize(rows, dim=-1) for rows in features)


def seconds(step: Step, samples: Tensor, on_gpu: bool) -> float:
    clock = time.process_time if torch.get_num_threads() == 1 and not on_gpu else time.perf_counter
    start = clock()
    for views in samples:
        step(views)
    if on_gpu:
        torch.cuda.synchronize()
    return (clock() - start) / len(samples)


def column(classes: int, given: argparse.Namespace) -> dict[str, str]:
    text, prototypes, samples = stream(classes, (TURNS + 1) * max(4, min(100, 5000 // classes)), given.views)
    text, prototypes, on_gpu = text.to(given.device), prototypes.to(given.device), given.device != "cpu"

    def started(name: str) -> Method:
        method = create_method(name, text)
        if method.queues is not None:
            for label, prototype in enumerate(prototypes):
                method.queues.push(torch.tensor(label), prototype, torch.tensor(-1.0), method.seen)
        return method

    plain = partial(plain_step, text, prototypes)
    steps: dict[str, Step] = {"plain": (lambda views: plain(views.to(text.device))) if on_gpu else plain}
    steps |= {name: started(name).step for name in METHODS}
    for name in FUSED:
        if on_gpu:
            steps[f"{name}, CUDA graph"] = GraphedStep(started(name), given.views)
        if given.compile:
            (method := started(name)).compile()
            steps[f"{name}, compiled"] = method.step

    turns = [{name: seconds(step, part, on_gpu) for name, step in steps.items()} for part in samples.chunk(TURNS + 1)]
    del turns[0]  # the warm-up
    torch.compiler.reset()
    cells = {
        name: f"{1000 * statistics.median(turn[name] for turn in turns):.3g} "
        f"({statistics.median(turn['plain'] / turn[name] for turn in turns):.1f})"
        for name in steps
    }
    # DANCE+ refits now and then, so only a whole stream gives its mean. Without trust it would skip the fits.
    mean = seconds(
        create_method("dance_plus", text, earn_trust=False).step, stream(classes, PLUS_SAMPLES, 1)[2], on_gpu
    )
    ratio = statistics.median(turn["plain"] for turn in turns) / mean
    return cells | {f"dance_plus, over {PLUS_SAMPLES:,} samples": f"{1000 * mean:.3g} ({ratio:.1f})"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="+", default=[10, 47, 100, 1000])
    parser.add_argument("--views", type=int, default=1, help="for the methods; the plain step always takes one")
    parser.add_argument("--device", default="cpu", help="cuda adds rows for CUDA graphs")
    parser.add_argument("--compile", action="store_true", help="add compiled rows, for half a minute a cell")
    given = parser.parse_args()
    columns = [column(classes, given) for classes in given.classes]
    header("Step", *(f"{classes:,} classes" for classes in given.classes))
    for name in columns[0]:
        row(name, *(cells[name] for cells in columns))
