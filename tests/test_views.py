import numpy as np
import open_clip
import pytest
import torch
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from open_clip.transform import PreprocessCfg
from PIL import Image

from dance_lightning.data import augmix, crops
from dance_lightning.data.corruptions import CORRUPTIONS, corrupt
from dance_lightning.data.views import PIXELS_VERSION, RANDOM_VIEWS_VERSION, ViewMaker, render
from tests import plain_views
from tests.support import picture

SMALL = PreprocessCfg(size=(32, 32))
CLIP = PreprocessCfg(size=(224, 224))
sides = st.integers(1, 90)


@pytest.mark.parametrize("resize_mode", ["shortest", "squash"])
@given(sides, sides)
def test_view_0_is_open_clips_own_transform(resize_mode, width, height):
    image = picture(0, (width, height))
    theirs = open_clip.image_transform(32, is_train=False, mean=(0, 0, 0), std=(1, 1, 1), resize_mode=resize_mode)(
        image
    )
    ours = ViewMaker(PreprocessCfg(size=(32, 32), resize_mode=resize_mode), "mix", 0)(image, [0])[0]
    assert np.array_equal(ours, (theirs * 255).round().permute(1, 2, 0))


@pytest.mark.parametrize("recipe", ["crop", "mix"])
@given(sides, sides, st.integers(0, 7))
def test_a_view_does_not_depend_on_the_others(recipe, width, height, index):
    views, image = ViewMaker(SMALL, recipe, 0), picture(1, (width, height))
    assert np.array_equal(views(image, range(8))[index], views(image, [index])[0])


def test_views_differ_by_index_seed_and_recipe_but_view_0_does_not():
    made = [
        ViewMaker(SMALL, recipe, seed)(picture(0), range(4)) for recipe, seed in [("mix", 0), ("mix", 1), ("crop", 0)]
    ]
    assert len({views[0].numpy().tobytes() for views in made}) == 1
    assert len({view.numpy().tobytes() for views in made for view in views[1:]}) == 9


@pytest.mark.parametrize("recipe", ["crop", "mix"])
def test_a_view_does_not_depend_on_its_batch(recipe):
    views = ViewMaker(PreprocessCfg(size=(40, 63)), recipe, 0)
    wanted = [(picture(0), range(30)), (picture(1, (9, 70)), [0]), (picture(2), range(5, 20)), (picture(3), range(3))]
    alone = torch.cat([views(image, [index]) for image, indices in wanted for index in indices])
    assert torch.equal(render([views.plan(*each) for each in wanted]), alone)


def planar(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


@pytest.mark.parametrize("operation", augmix.OPERATIONS)
@pytest.mark.parametrize("size", [(224, 224), (96, 160)])
def test_each_operation_is_pillows(operation, size):
    dull = picture(1, size).point(lambda value: 40 + value // 2)
    images, levels = [picture(0, size), dull, Image.new("RGB", size, (9, 0, 255)), dull], [0.99, -0.55, 0.2, -0.11]
    in_pillow = plain_views.OPERATIONS[augmix.OPERATIONS.index(operation)]
    expected = torch.stack([planar(in_pillow(*each)) for each in zip(images, levels, strict=True)])
    ours = operation(torch.stack(list(map(planar, images))), torch.tensor(levels).view(-1, 1, 1, 1))
    error = (ours.float() - expected).abs()
    if operation in (augmix.rotate, augmix.shear_x, augmix.shear_y):  # the black border's edge is soft here
        assert error[..., 8:-8, 8:-8].max() <= 2
        assert error.mean() < 0.5
    else:
        assert error.max() == 0


@pytest.mark.parametrize(("recipe", "tolerance"), [("crop", 0.1), ("mix", 1.5)])
@pytest.mark.parametrize("size", [(64, 64), (500, 375), (900, 40)])
def test_the_same_draws_give_the_views_of_the_reference_recipe(recipe, tolerance, size):
    """View by view, so the two have one distribution."""
    image = picture(0, size)
    for index, ours in enumerate(ViewMaker(CLIP, recipe, 5)(image, range(1, 40)).numpy(), 1):
        rng = np.random.default_rng([5, xxhash.xxh3_64_intdigest(image.tobytes()), index])
        crop = plain_views.crop_view(image, CLIP.size, rng)
        expected = plain_views.mix_view(crop, rng) if recipe == "mix" else np.float32(crop)
        assert np.abs(ours - expected).mean() < tolerance


@given(sides, sides)
def test_a_gpu_cuts_the_same_crops_to_within_rounding(width, height):
    rng = np.random.default_rng(0)
    noise = torch.from_numpy(rng.integers(0, 256, (3, height, width), dtype=np.uint8))
    boxes = [crops.draw_crop(width, height, rng) for _ in range(crops.CROPS_AT_ONCE + 2)]
    in_turn, together = torch.empty(2, len(boxes), 3, 24, 32, dtype=torch.uint8)
    crops.cut_in_turn(noise, boxes, in_turn)
    crops.cut_together(noise, boxes, together)
    assert (in_turn.float() - together).abs().max() <= 1


def test_making_views_never_reads_from_the_device():
    """Meta tensors have no values, so whatever would wait for a GPU fails on them."""
    views = ViewMaker(SMALL, "mix", 0, torch.device("meta"))(picture(0), range(12))
    assert (views.shape, views.dtype, views.is_meta) == ((12, 32, 32, 3), torch.uint8, True)


def test_a_large_photo_shrinks_but_none_of_its_crops_is_enlarged():
    plan = ViewMaker(CLIP, "crop", 0).plan(Image.new("RGB", (4000, 3000)), range(1, 1000))
    assert plan.source.shape == (1000, 1334, 3)
    assert min(min(crop.width, crop.height) for crop in plan.crops) >= 224


def test_a_very_thin_image_has_views():
    assert ViewMaker(CLIP, "mix", 0)(picture(0, (1, 200_000)), range(3)).shape == (3, 224, 224, 3)


def test_changing_the_views_means_raising_their_version():
    """Stored features would otherwise be stale hits."""
    corners = ViewMaker(SMALL, "mix", 0)(picture(0), range(64))[:, :16, :16].numpy()
    assert (PIXELS_VERSION, RANDOM_VIEWS_VERSION) == (1, 1)
    np.testing.assert_allclose(
        corners.reshape(8, -1).mean(1), [157.0, 171.5, 146.0, 159.9, 186.4, 153.7, 150.7, 152.7], atol=0.1
    )


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruptions_are_repeatable_and_grow(name):
    image = picture(0, (224, 230))
    damage = [np.abs(np.asarray(corrupt(image, name, level)) - np.asarray(image, int)).mean() for level in range(1, 6)]
    assert damage == sorted(set(damage))
    assert corrupt(image, name, 3).tobytes() == corrupt(image, name, 3).tobytes()
