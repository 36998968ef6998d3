"""Corruptions that grow along a stream. They resemble ImageNet-C's, but their results are not comparable with it."""

import io
import zlib
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

SEVERITIES = range(6)  # 0 is the clean image
SHORT_SIDE = 224  # larger images shrink to this first, or the encoder's own resize would undo the damage


def corrupt(image: Image.Image, name: str, severity: int) -> Image.Image:
    """Damage an RGB image at a severity from 1 to 5. The same image is always damaged in the same way."""
    if (scale := SHORT_SIDE / min(image.size)) < 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC)
    operation, strengths = CORRUPTIONS[name]
    return operation(image, strengths[severity - 1])


def _noise(image: Image.Image, deviation: float) -> Image.Image:
    pixels = np.asarray(image)
    noise = np.random.default_rng(zlib.crc32(image.tobytes())).normal(0, 255 * deviation, pixels.shape)
    return Image.fromarray(np.rint(pixels + noise).clip(0, 255).astype(np.uint8))


def _blur(image: Image.Image, radius: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(radius * min(image.size) / SHORT_SIDE))


def _contrast(image: Image.Image, kept: float) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(kept)


def _jpeg(image: Image.Image, quality: float) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(quality))
    return Image.open(file).convert("RGB")


def _pixelate(image: Image.Image, block: float) -> Image.Image:
    return image.reduce(int(block)).resize(image.size, Image.Resampling.NEAREST)


CORRUPTIONS: dict[str, tuple[Callable[[Image.Image, float], Image.Image], tuple[float, ...]]] = {
    "noise": (_noise, (0.04, 0.08, 0.12, 0.16, 0.20)),
    "blur": (_blur, (1, 2, 3, 4, 5)),
    "contrast": (_contrast, (0.5, 0.3, 0.2, 0.1, 0.05)),
    "jpeg": (_jpeg, (30, 20, 14, 9, 5)),
    "pixelate": (_pixelate, (2, 3, 4, 5, 6)),
}
