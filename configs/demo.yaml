# Generated textures whose look drifts. It needs no dataset, and takes about two minutes on two cores.
model:
  backbone: RN50
data:
  name: demo
  views: 1
