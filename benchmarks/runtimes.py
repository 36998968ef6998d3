"""Accuracy of the runtime `fast` against `exact` on whole test splits, with one view and the published presets."""

from itertools import product

from common import header, options, over_orders, row, spread

if __name__ == "__main__":
    given = options(__doc__, backbones=["RN50", "ViT-B-16"])
    header("Backbone", "Dataset", "Runtime", "Precision", "Zero-shot", "DANCE")
    for backbone, name, runtime in product(given.backbones, ("caltech101", "eurosat"), ("exact", "fast")):
        data = {"name": name, "root": given.root, "views": 1, "cache_dir": given.cache_dir}
        modules = list(over_orders(given.orders, "dance", backbone, runtime=runtime, **data))
        scores = [module.scoreboard.scores() for module in modules]
        zero_shot, adapted = f"{scores[0]['zero_shot_accuracy']:.2f}", spread([each["accuracy"] for each in scores])
        row(backbone, name, runtime, modules[0].encoder.precision, zero_shot, adapted)
