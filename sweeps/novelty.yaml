# DANCE's novelty weight and cache size (the paper's Figure 5 and Table 5), on val and over three stream orders.
name: dance-novelty
method: grid
metric: {name: accuracy, goal: maximize}
command: ["${env}", "${interpreter}", -m, dance_lightning, test, --config, configs/dtd.yaml, --config, "${args_json}"]
parameters:
  data.split: {value: val}
  seed_everything: {values: [1, 2, 3]}
  model.method.lambda_nov: {values: [0, 0.1, 0.2, 0.4, 0.8]}
  model.method.capacity: {values: [3, 10, 16]}
