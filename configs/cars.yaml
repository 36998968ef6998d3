# StanfordCars: 8,041 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: cars
