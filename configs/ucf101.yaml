# UCF101: 3,783 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: ucf101
