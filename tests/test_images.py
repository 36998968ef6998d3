import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from dance_lightning.data.images import UnreadableImage, decode, find_images
from tests.support import picture, save_picture


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def pixels(content, exif=True):
    image = decode(content, Path("photo.jpg"), exif=exif)
    assert image.mode == "RGB"
    return np.asarray(image).astype(int)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *[("RGB", kind) for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM")],
        *[("L", "JPEG"), ("LA", "PNG"), ("1", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF")],
        *[("RGBA", "PNG"), ("RGBA", "WEBP"), ("RGBA", "TIFF")],
    ],
)
def test_modes_and_formats_keep_their_colours(mode, kind):
    image = picture(0, (96, 80)).convert(mode)
    assert np.abs(pixels(saved(image, kind)) - np.asarray(image.convert("RGB"))).mean() < 4


@pytest.mark.parametrize(
    ("dtype", "white", "kind"),
    [("<u2", 65535, "PNG"), ("<u2", 65535, "TIFF"), (">u2", 65535, "TIFF"), ("i4", 65535, "TIFF"), ("f4", 1, "TIFF")],
)
def test_deep_greys_are_scaled_not_clipped(dtype, white, kind):
    ramp = np.tile(np.arange(256), (4, 1))
    assert np.array_equal(pixels(saved(Image.fromarray((ramp * white / 255).astype(dtype)), kind))[..., 1], ramp)


def test_transparency_lies_on_white():
    drawing = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
    drawing.putpixel((1, 0), (0, 0, 0, 255))
    for content in (saved(drawing, "PNG"), saved(drawing, "GIF"), saved(drawing.convert("LA"), "PNG")):
        assert pixels(content).tolist() == [[[255, 255, 255], [0, 0, 0]]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_rotation_is_followed_only_when_asked(kind):
    upright, exif = picture(0, (96, 64)), Image.Exif()
    exif[0x0112] = 6
    content = saved(upright.rotate(90, expand=True), kind, exif=exif)
    assert np.abs(pixels(content) - np.asarray(upright)).mean() < 5
    assert pixels(content, exif=False).shape == (96, 64, 3)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_turned_as_pillow_turns_it(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation if kind == "JPEG" else min(max(orientation, 1), 8)
    content = saved(picture(0), kind, exif=exif)
    assert np.array_equal(pixels(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


def test_an_odd_tag_does_not_spoil_a_rotated_photo():
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72", 0)  # the resolution as text
    assert pixels(saved(picture(0), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)).shape == (48, 40, 3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF"])
@pytest.mark.parametrize("kept", [0.01, 0.6])
def test_a_truncated_image_is_named(kind, kept):
    content = saved(picture(0, (200, 200)), kind)
    with pytest.raises(UnreadableImage, match=r"photo\.jpg"):
        pixels(content[: int(kept * len(content))])


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"<html>404</html>", "none of JPEG")])
def test_what_is_no_image_is_named(content, cause):
    with pytest.raises(UnreadableImage, match=rf"photo\.jpg.*{cause}"):
        pixels(content)


def test_too_many_pixels_are_refused_from_the_header():
    content = saved(picture(0), "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + content[24:29]
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(UnreadableImage, match="20,000 x 20,000 pixels, and the limit is 250,000,000"):
        pixels(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    assert limit == Image.MAX_IMAGE_PIXELS


def test_images_are_found_in_natural_order_without_hidden_or_other_files(tmp_path):
    root = tmp_path / ".under a hidden folder"
    for name in ["f10.PNG", "F2.jpg", "sub/a.Tiff", ".b.png", "._f1.png", ".git/c.png", "__MACOSX/d.png"]:
        save_picture(root / name, 0)
    (root / "Thumbs.db").write_text("x")
    save_picture(tmp_path / "elsewhere/e.png", 0)
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "sub/loop").symlink_to(root)
    assert find_images(root) == ["F2.jpg", "f10.PNG", "linked/e.png", "sub/a.Tiff"]
