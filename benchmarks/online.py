"""Every online method on the same features, orders and prompts (RN50, CuPL), each with its published settings.

Caltech101 and EuroSAT have one view. The third table is 500 images of Flowers102 val with 20 mix views.
"""

import statistics
import time
from typing import Any

import torch
from common import header, options, row, run, spread
from torch import Tensor

from dance_lightning import Method, create_method
from dance_lightning.backbone.language import ClassLanguage
from dance_lightning.metrics import MisCachingRate

STREAMS: dict[str, dict[str, Any]] = {
    "caltech101": {"views": 1},
    "eurosat": {"views": 1},
    "flowers102": {"split": "val", "views": 20, "subset": 500},
}
VARIANTS = [
    *((name, False) for name in ("zero_shot", "tda", "bca", "dpe", "dlae", "mcp", "dance_plus")),
    *((name, plugged) for name in ("dance", "reta", "mcp_plus") for plugged in (False, True)),
]


def measure(method: Method, features: Tensor, labels: Tensor) -> tuple[float, float, float]:
    """Accuracy and the mis-caching rate in percent, and the processor's milliseconds a sample."""
    start = time.process_time()
    outputs = [method.step(views) for views in features]
    milliseconds = 1000 * (time.process_time() - start) / len(labels)
    hits = torch.stack([output.logits for output in outputs]).argmax(1) == labels
    rate = torch.nan
    if traces := [(output.cache.admitted, output.cache.pseudo_label) for output in outputs if output.cache]:
        admitted, pseudo_labels = torch.tensor(traces).T
        rate = float(MisCachingRate()(admitted.bool(), pseudo_labels, labels))
    return 100 * float(hits.float().mean()), 100 * rate, milliseconds


def table(name: str, orders: int, **data: Any) -> None:
    module = run("zero_shot", "RN50", name=name, **data)
    items = [item for batch in module.data.test_dataloader() for item in batch.items]
    features = torch.stack([item.features() for item in items])
    labels = torch.tensor([item.sample.label for item in items])
    prompts = ClassLanguage(module.encoder, module.stream.wording, module.data.store).prompt_features()
    shuffles = [torch.randperm(len(items), generator=torch.manual_seed(seed)) for seed in range(1, orders + 1)]

    torch.set_num_threads(1)
    header(name, "Accuracy", "Mis-cached", "ms a sample")
    for method, plugged in VARIANTS:
        given = {"dataset": name, "backbone": "RN50", "prompt_features": prompts}
        given |= {"dla": True, "cgec": True} if plugged else {}
        runs = [
            measure(create_method(method, module.text_features, **given), features[order], labels[order])
            for order in shuffles
        ]
        accuracies, rates, times = zip(*runs, strict=True)
        rate = f"{statistics.mean(rates):.1f}".replace("nan", "")
        row(f"`{method}`" + " + DLAE" * plugged, spread(accuracies), rate, f"{statistics.median(times):.2f}")


if __name__ == "__main__":
    arguments = options(__doc__)
    for dataset, stream in STREAMS.items():
        table(dataset, arguments.orders, root=arguments.root, cache_dir=arguments.cache_dir, **stream)
        print()
