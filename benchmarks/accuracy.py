"""Zero-shot, DPE and DANCE on the test splits, with one view and the published presets."""

from common import header, options, over_orders, row, spread

STREAMS = [("caltech101", "RN50"), ("eurosat", "RN50"), ("dtd", "ViT-B-16")]

if __name__ == "__main__":
    given = options(__doc__)
    header("Dataset", "Backbone", "Method", "Accuracy", "Cache accuracy", "HurtHit", "ECE")
    for name, backbone in STREAMS:
        for method in ("zero_shot", "dpe", "dance"):
            runs = over_orders(
                given.orders, method, backbone, name=name, root=given.root, views=1, cache_dir=given.cache_dir
            )
            scores = [module.scoreboard.scores() for module in runs]
            keys = ("accuracy", "cache_accuracy", "hurt_hit", "ece")
            row(name, backbone, method, *(spread([s[key] for s in scores]) if key in scores[0] else "" for key in keys))
