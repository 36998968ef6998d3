"""Which query should DANCE classify? Measured on 800 images of Flowers102 val, with RN50 and 20 mix views."""

import numpy as np
import torch
from common import header, options, row, run, spread

from dance_lightning import create_method

IMAGES, VIEWS = 800, 20

if __name__ == "__main__":
    given = options(__doc__)
    data = {"name": "flowers102", "split": "val", "root": given.root, "cache_dir": given.cache_dir}
    module = run("zero_shot", "RN50", views=VIEWS, limit=IMAGES, **data)
    # Another seed would take other images, so these are read back from the store and reordered here.
    items = [item for batch in module.data.test_dataloader() for item in batch.items]
    features = torch.stack([item.features() for item in items])
    labels = np.array([item.sample.label for item in items])

    header("Views", "Query", "Accuracy")
    row(1, "zero-shot", f"{module.scoreboard.scores()['accuracy']:.2f}")
    for views, query in ((1, "plain"), (VIEWS, "plain"), (VIEWS, "fused")):
        accuracies = []
        for seed in range(1, given.orders + 1):
            order = np.random.default_rng(seed).permutation(IMAGES)
            method = create_method("dance", module.text_features, dataset="flowers102", query=query)
            predictions = [int(method.step(features[index, :views]).logits.argmax()) for index in order]
            accuracies.append(100 * float(np.mean(predictions == labels[order])))
        row(views, query, spread(accuracies))
