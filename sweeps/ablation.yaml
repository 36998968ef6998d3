# DANCE's three components in every combination (the paper's Table 3), on val and over three stream orders.
name: dance-ablation
method: grid
metric: {name: accuracy, goal: maximize}
command: ["${env}", "${interpreter}", -m, dance_lightning, test, --config, configs/dtd.yaml, --config, "${args_json}"]
parameters:
  data.split: {value: val}
  seed_everything: {values: [1, 2, 3]}
  model.method.stable_views: {values: [true, false]}
  model.method.diverse_admission: {values: [true, false]}
  model.method.aq_retrieval: {values: [true, false]}
