"""Which query should DANCE classify? Measured on 500 images of Flowers102 val, with RN50 and 20 mix views."""

from common import header, options, over_orders, row, spread

if __name__ == "__main__":
    given = options(__doc__)
    data = {"name": "flowers102", "split": "val", "subset": 500, "root": given.root, "cache_dir": given.cache_dir}
    header("Views", "Query", "Zero-shot", "Accuracy")
    for views, query in ((1, "plain"), (20, "plain"), (20, "fused")):
        runs = over_orders(given.orders, {"class_path": "dance", "query": query}, "RN50", views=views, **data)
        scores = [module.scoreboard.scores() for module in runs]
        row(views, query, *(spread([each[key] for each in scores]) for key in ("zero_shot_accuracy", "accuracy")))
