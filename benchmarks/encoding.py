"""Cold runs of DANCE against open_clip's bare encoder, and their peak memory. It needs the extra `fast`.

A cold run is timed whole: finding and loading the weights, the prompts, reading, encoding, storing and adapting.
Only the imports and the one compilation for `fast` are left out; the first run, which compiles, has its own row.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import open_clip
import torch
from common import header, row, run
from photos import make_photos
from PIL import Image

IMAGES = {"RN50": 200, "ViT-B-16": 100}
SIZES = {(64, 64): 1, (500, 375): 1, (4000, 3000): 1 / 4}  # and the share of those images
BARE_IMAGES = 10
RUNTIMES = ("exact", "fast")


@torch.no_grad()
def bare_milliseconds(backbone: str, photos: Path) -> tuple[float, float]:
    """For one image at a time: the encoder alone, and with open_clip's own reading and preprocessing."""
    model, _, preprocess = open_clip.create_model_and_transforms(f"{backbone}-quickgelu", "openai")
    model.eval().encode_image(torch.zeros(1, 3, 224, 224))
    start = time.perf_counter()
    images = [preprocess(Image.open(path))[None] for path in sorted(photos.glob("*/*"))[:BARE_IMAGES]]
    read = time.perf_counter()
    for image in images:
        model.encode_image(image)
    end = time.perf_counter()
    return 1000 * (end - read) / len(images), 1000 * (end - start) / len(images)


def cold_seconds(backbone: str, runtime: str, photos: Path) -> float:
    start = time.perf_counter()
    run("dance", backbone, runtime=runtime, root=str(photos), views=1, cache_dir=str(photos.parent))
    return time.perf_counter() - start


def peak_megabytes(runtime: str, photos: Path) -> float:
    """Of the command line with ViT-B-16, 64 views and an empty store, so `fast` compiles too."""
    scratch = f"{photos}-{runtime}"
    command = [sys.executable, "-m", "dance_lightning", "test", f"--model.runtime={runtime}", "--data.views=64"]
    command += ["--model.method=dance"]
    command += [f"--data.root={photos}", f"--cache_dir={scratch}", f"--output={scratch}/run", "--trainer.logger=false"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_maxrss / 1024


def print_memory(folder: Path) -> None:
    header("Images of 12 megapixels", *(f"Peak memory, {runtime} (MB)" for runtime in RUNTIMES))
    for count in (2, 3):
        photos = make_photos(folder / f"memory {count}", count, (4000, 3000))
        row(count, *(f"{peak_megabytes(runtime, photos):.0f}" for runtime in RUNTIMES))


def print_speed(folder: Path) -> None:
    header("Backbone", "Images", "Runtime", "ms per image", "Bare encoder", "Ratio", "With its preprocessing", "Ratio")
    for backbone, most in IMAGES.items():
        first = cold_seconds(backbone, "fast", make_photos(folder / f"first {backbone}", 2, (64, 64)))
        row(backbone, "the first 2", "fast, compiling", f"{1000 * first:.0f} in all", *[""] * 4)
        for (width, height), share in SIZES.items():
            for runtime in RUNTIMES:
                count = round(most * share)
                photos = make_photos(folder / f"{backbone} {width} {runtime}", count, (width, height))
                if runtime == RUNTIMES[0]:
                    bare = bare_milliseconds(backbone, photos)
                ours = 1000 * cold_seconds(backbone, runtime, photos) / count
                cells = [cell for theirs in bare for cell in (f"{theirs:.0f}", f"{theirs / ours:.1f}")]
                row(backbone, f"{count} of {width} × {height}", runtime, f"{ours:.0f}", *cells)


if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as scratch:
        print_memory(Path(scratch))  # first, since a child's peak is never counted below its parent's
        print()
        print_speed(Path(scratch))
