# Food101: 30,300 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: food101
