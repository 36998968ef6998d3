# OxfordPets: 3,669 test images. Views, prompts and settings come from the method's preset: see --print_config.
data:
  name: pets
