# ImageNet-A: 7,500 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: imagenet_a
