"""The views of an image: view 0 is the plain image, and the others are TPT's random crops or AugMix mixes of them."""

import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torchvision.transforms.functional as TF
from open_clip.transform import PreprocessCfg
from PIL import Image, ImageOps

from dance_lightning.errors import check_choice, check_range

RECIPES = ("crop", "mix")
MAX_VIEWS = 1024
# Part of every stored image feature's key. Raise it with any change to the pixels that a file gives: here, in
# `images` or in `corruptions`.
PIXELS_VERSION = 1

LONGEST_ASPECT = 100  # a thinner image loses its ends before it is enlarged, which could otherwise take gigabytes
BILINEAR = Image.Resampling.BILINEAR


def check_views(views: int | None, recipe: str | None, seed: int) -> None:
    check_range("views", views, 1, MAX_VIEWS)
    check_range("view_seed", seed, 0)
    if recipe is not None:
        check_choice("recipe", recipe, RECIPES)


@dataclass(frozen=True)
class ViewMaker:
    """View i depends on the seed, the image's pixels, the recipe and i, and on nothing else."""

    preprocess: PreprocessCfg
    recipe: str
    seed: int

    def __call__(self, image: Image.Image, indices: Iterable[int]) -> np.ndarray:
        """The views with these indices, as ``[V, H, W, 3]`` uint8."""
        indices = list(indices)
        content = zlib.crc32(image.tobytes()) if any(indices) else 0
        return np.stack([self._view(image, content, index) for index in indices])

    def _view(self, image: Image.Image, content: int, index: int) -> np.ndarray:
        if index == 0:
            return np.asarray(plain_view(image, self.preprocess))
        rng = np.random.default_rng([self.seed, content, index])
        crop = crop_view(image, self.preprocess.size[::-1], rng)
        return mix_view(crop, rng) if self.recipe == "mix" else np.asarray(crop)


def plain_view(image: Image.Image, preprocess: PreprocessCfg) -> Image.Image:
    """The backbone's own evaluation transform. For CLIP: a bicubic resize of the short side, then the centre."""
    height, width = preprocess.size
    resample = BILINEAR if preprocess.interpolation == "bilinear" else Image.Resampling.BICUBIC
    if preprocess.resize_mode == "squash":
        return image.resize((width, height), resample)
    if preprocess.resize_mode == "longest":
        return ImageOps.pad(image, (width, height), resample, color=(preprocess.fill_color,) * 3)
    # Resize, then crop: doing both in one resampling rounds differently, and moves RN50's features by up to 0.003.
    if max(image.size) > LONGEST_ASPECT * min(image.size):
        image = TF.center_crop(image, [min(side, LONGEST_ASPECT * min(image.size)) for side in image.size[::-1]])
    if image.width * height <= image.height * width:
        resized = image.resize((width, width * image.height // image.width), resample)
    else:
        resized = image.resize((height * image.width // image.height, height), resample)
    return TF.center_crop(resized, [height, width])


def crop_view(image: Image.Image, size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """A random box of 8 to 100 % of the area and of aspect 3/4 to 4/3, resized, and flipped half of the time."""
    for _ in range(10):
        area = image.width * image.height * rng.uniform(0.08, 1)
        aspect = math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < width <= image.width and 0 < height <= image.height:
            left, top = int(rng.integers(image.width - width + 1)), int(rng.integers(image.height - height + 1))
            break
    else:  # a long thin image: take its centre
        width, height = min(image.width, round(image.height * 4 / 3)), min(image.height, round(image.width * 4 / 3))
        left, top = (image.width - width) // 2, (image.height - height) // 2
    crop = image.resize(size, BILINEAR, box=(left, top, left + width, top + height), reducing_gap=3)
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def mix_view(crop: Image.Image, rng: np.random.Generator) -> np.ndarray:
    """AugMix at severity 1: m·x + (1 − m)·Σ w_j·chain_j(x), with w ~ Dirichlet(1, 1, 1) and m ~ U(0, 1)."""
    weights, kept = rng.dirichlet([1, 1, 1]), rng.random()
    mixed = np.asarray(crop) * np.float32(kept)
    for weight in weights:
        chain = crop
        for operation in rng.integers(len(OPERATIONS), size=rng.integers(1, 4)):
            level = rng.uniform(0.1, 1) * (1 if rng.random() < 0.5 else -1)
            chain = OPERATIONS[operation](chain, level)
        mixed += np.asarray(chain) * np.float32((1 - kept) * weight)
    return np.rint(mixed).astype(np.uint8)


def _shear(image: Image.Image, x: float, y: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, (1, x, 0, y, 1, 0), BILINEAR)


def _translate(image: Image.Image, x: float, y: float) -> Image.Image:
    left, top = int(x * image.width), int(y * image.height)
    return image.crop((left, top, left + image.width, top + image.height))


# Each takes an image and a signed level, 0.1 ≤ |level| < 1.
OPERATIONS: tuple[Callable[[Image.Image, float], Image.Image], ...] = (
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, _: ImageOps.posterize(image, 4),
    lambda image, level: image.rotate(int(3 * level), BILINEAR),
    lambda image, level: ImageOps.solarize(image, 256 - int(25.6 * abs(level))),
    lambda image, level: _shear(image, 0.03 * level, 0),
    lambda image, level: _shear(image, 0, 0.03 * level),
    lambda image, level: _translate(image, level / 30, 0),
    lambda image, level: _translate(image, 0, level / 30),
)
