# SUN397: 19,850 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: sun397
