"""The demo's stream: textures drawn by formula, whose look drifts from crisp to murky."""

import colorsys
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from dance_lightning.data.samples import ImageSet, Sample
from dance_lightning.files import write_atomically

FOLDER = "demo-images-1"  # renumber with any change to the drawing
TEMPLATES = ("a {} pattern.",)
LOOKS = ("crisp", "tinted", "faded", "murky")
IMAGES_PER_LOOK = 210
SIZE = 224

# Each says which points of the plane are inked; one unit is one period.
PATTERNS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "striped": lambda x, y: x % 1 < 0.5,
    "checkered": lambda x, y: (x % 1 < 0.5) ^ (y % 1 < 0.5),
    "polka dot": lambda x, y: np.hypot(x % 1 - 0.5, y % 1 - 0.5) < 0.28,
    "zigzag": lambda x, y: (y + abs(x % 1 - 0.5)) % 1 < 0.5,
    "wavy": lambda x, y: (y + 0.3 * np.sin(2.5 * x)) % 1 < 0.5,
    "grid": lambda x, y: (x % 1 < 0.15) | (y % 1 < 0.15),
    "spiral": lambda x, y: (np.hypot(x, y) + np.arctan2(y, x) / np.pi) % 1 < 0.5,
}


def demo_images(cache: Path) -> ImageSet:
    """Draw the images that the cache folder lacks."""
    folder, classnames = cache / FOLDER, list(PATTERNS)
    samples = []
    for index in range(len(LOOKS) * IMAGES_PER_LOOK):
        look, label = index // IMAGES_PER_LOOK, index % len(classnames)
        samples.append(Sample(f"{LOOKS[look]}/{classnames[label]}/{index}.jpg", label, LOOKS[look]))
        if not (path := folder / samples[-1].path).is_file() or not path.stat().st_size:
            file = io.BytesIO()
            draw(classnames[label], look / (len(LOOKS) - 1), np.random.default_rng(index)).save(
                file, "JPEG", quality=90
            )
            write_atomically(path, file.getvalue(), durable=False)
    return ImageSet(folder, samples, classnames, notes=["These images are generated textures, not a benchmark."])


def draw(pattern: str, drift: float, rng: np.random.Generator) -> Image.Image:
    """One texture. As ``drift`` goes from 0 to 1, black on white gains colour and grain, fades, warps and blurs."""
    rows, columns = (np.mgrid[:SIZE, :SIZE].astype(np.float32) - SIZE / 2) / rng.uniform(22, 48)
    angle, phase = rng.uniform(0, np.pi), rng.uniform(-1, 1, 2)
    x = columns * np.cos(angle) - rows * np.sin(angle) + phase[0] + 0.08 * drift * np.sin(rows)
    y = columns * np.sin(angle) + rows * np.cos(angle) + phase[1] + 0.08 * drift * np.sin(columns)

    hue = 0.6 * drift + rng.uniform(0, 0.15)
    ink, paper = (colorsys.hls_to_rgb(hue, 0.5 + side * (0.45 - 0.33 * drift), 0.6 * drift) for side in (-1, 1))
    pixels = 255 * np.where(PATTERNS[pattern](x, y)[..., None], ink, paper)
    smooth = Image.fromarray(pixels.astype(np.uint8)).filter(ImageFilter.GaussianBlur(0.6 + 2 * drift))
    grain = rng.normal(0, 22 * drift, (SIZE, SIZE, 1))
    return Image.fromarray((np.asarray(smooth) + grain).clip(0, 255).astype(np.uint8))
