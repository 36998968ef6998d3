# ImageNet-R: 30,000 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: imagenet_r
