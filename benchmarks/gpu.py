"""ImageNet-size work on one GPU: DANCE on 50,000 generated images, 64 views, 1,000 classes and a random ViT-B-16.

The encoder's share is the time that the image tower alone takes for as many views, over that of the whole cold run.
The images need 3 GB of temporary space and their features 3.3 GB. Without a GPU, try: --images 4 --views 4 --classes 2
"""

import argparse
import tempfile
import time
from pathlib import Path

import open_clip
import torch
from common import header, row, run
from photos import make_photos, random_backbone

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"images": 50_000, "views": 64, "classes": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        backbone = random_backbone(Path(scratch), open_clip.get_model_config("ViT-B-16-quickgelu"))
        photos = make_photos(Path(scratch, "photos"), given.images, (500, 375), given.classes)
        header("Device", "Precision", "Recipe", "Minutes", "Views a second", "Encoder's share", "Adaptation's share")
        for recipe in ("crop", "mix"):
            start = time.perf_counter()
            module = run(
                "dance", backbone, root=str(photos), views=given.views, recipe=recipe, cache_dir=f"{scratch}/{recipe}"
            )
            seconds, encoder = time.perf_counter() - start, module.encoder
            device = torch.cuda.get_device_name(encoder.device) if encoder.device.type == "cuda" else encoder.device
            parts = (encoder.views_encoded * encoder.seconds_per_view(), module.seconds["adapting"])
            speed = (f"{seconds / 60:.2f}", f"{encoder.views_encoded / seconds:.0f}")
            row(device, encoder.precision, recipe, *speed, *(f"{part / seconds:.0%}" for part in parts))
