"""The reference recipe for random views: one view at a time, in Pillow."""

import math

import numpy as np
from PIL import Image, ImageOps

BILINEAR = Image.Resampling.BILINEAR


def crop_view(image, size, rng):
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
    crop = image.crop((left, top, left + width, top + height)).resize(size, BILINEAR)
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def mix_view(crop, rng, to_floats=np.float32):
    """AugMix at severity 1: m·x + (1 − m)·Σ w_j·chain_j(x), with w ~ Dirichlet(1, 1, 1) and m ~ U(0, 1)."""
    weights, kept = rng.dirichlet([1, 1, 1]).tolist(), rng.random()
    mixed = kept * to_floats(crop)
    for weight in weights:
        chain = crop
        for _ in range(rng.integers(1, 4)):
            operation = OPERATIONS[rng.integers(len(OPERATIONS))]
            chain = operation(chain, rng.uniform(0.1, 1) * (1 if rng.random() < 0.5 else -1))
        mixed += (1 - kept) * weight * to_floats(chain)
    return mixed


def _shear(image, x, y):
    return image.transform(image.size, Image.Transform.AFFINE, (1, x, 0, y, 1, 0), BILINEAR)


def _translate(image, x, y):
    left, top = int(x * image.width), int(y * image.height)
    return image.crop((left, top, left + image.width, top + image.height))


# Each takes an image and a signed level, 0.1 ≤ |level| < 1.
OPERATIONS = (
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
