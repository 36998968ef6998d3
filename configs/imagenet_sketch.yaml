# ImageNet-Sketch: 50,889 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: imagenet_sketch
