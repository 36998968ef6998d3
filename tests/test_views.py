import numpy as np
import open_clip
import pytest
from hypothesis import given
from hypothesis import strategies as st
from open_clip.transform import PreprocessCfg

from dance_lightning.data.corruptions import CORRUPTIONS, corrupt
from dance_lightning.data.views import PIXELS_VERSION, ViewMaker
from tests.support import picture

SMALL = PreprocessCfg(size=(32, 32))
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
    assert len({views[0].tobytes() for views in made}) == 1
    assert len({view.tobytes() for views in made for view in views[1:]}) == 9


def test_a_very_thin_image_has_views():
    assert ViewMaker(PreprocessCfg(size=(224, 224)), "mix", 0)(picture(0, (1, 200_000)), range(3)).shape == (
        3,
        224,
        224,
        3,
    )


def test_changing_the_views_means_raising_their_version():
    """Stored features would otherwise be stale hits."""
    corners = ViewMaker(SMALL, "mix", 0)(picture(0), range(64))[:, :16, :16]
    assert PIXELS_VERSION == 1
    np.testing.assert_allclose(
        corners.reshape(8, -1).mean(1), [174.0, 167.2, 150.9, 155.2, 154.6, 140.6, 139.7, 165.2], atol=0.3
    )


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruptions_are_repeatable_and_grow(name):
    image = picture(0, (224, 230))
    damage = [np.abs(np.asarray(corrupt(image, name, level)) - np.asarray(image, int)).mean() for level in range(1, 6)]
    assert damage == sorted(set(damage))
    assert corrupt(image, name, 3).tobytes() == corrupt(image, name, 3).tobytes()
