"""Time to make 63 normalised views of one image on one core: batched, against one by one in Pillow.

Run it from the repository's root with PYTHONPATH=. since the Pillow recipe is the one that the tests compare with.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from common import header, row
from open_clip.transform import PreprocessCfg
from PIL import Image
from torchvision import transforms

from dance_lightning.data.views import ViewMaker
from tests.plain_views import crop_view, mix_view

CLIP = PreprocessCfg(size=(224, 224))
VIEWS = range(1, 64)
SIZES = {(64, 64): 15, (500, 375): 15, (4000, 3000): 3}  # and the rounds for each
normalise = transforms.Normalize(CLIP.mean, CLIP.std, inplace=True)
to_floats = transforms.Compose([transforms.ToTensor(), transforms.Normalize(CLIP.mean, CLIP.std)])


def one_by_one(image: Image.Image, recipe: str, seed: int) -> None:
    rng = np.random.default_rng(seed)
    crops = (crop_view(image, CLIP.size, rng) for _ in VIEWS)
    torch.cat([(mix_view(crop, rng, to_floats) if recipe == "mix" else to_floats(crop))[None] for crop in crops])


def batched(image: Image.Image, recipe: str, seed: int) -> None:
    for views in ViewMaker(CLIP, recipe, seed)(image, VIEWS).split(8):  # as the encoder takes them
        normalise(views.permute(0, 3, 1, 2).float().div_(255))


def milliseconds(make: Callable[..., None], *arguments: object) -> float:
    start = time.process_time()
    make(*arguments)
    return 1000 * (time.process_time() - start)


if __name__ == "__main__":
    torch.set_num_threads(1)
    blocks = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8))
    header("Image", "Recipe", "Pillow, one by one (ms)", "Batched (ms)", "Speed ratio")
    for size, rounds in SIZES.items():
        image = blocks.resize(size, Image.Resampling.BICUBIC)
        for recipe in ("mix", "crop"):
            times = [[milliseconds(f, image, recipe, seed) for f in (one_by_one, batched)] for seed in range(rounds)]
            plain, ours = map(statistics.median, zip(*times, strict=True))
            row("{} × {}".format(*size), recipe, f"{plain:.0f}", f"{ours:.0f}", f"{plain / ours:.1f}")
