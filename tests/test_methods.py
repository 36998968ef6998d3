import pytest
import torch

from dance_lightning import InputError, create_method
from dance_lightning.methods import resolve
from tests.support import synthetic_stream


def test_a_setting_is_the_users_else_the_preset_else_the_shared_default():
    settings = resolve("dance", {"beta": 1}, "EuroSAT", "RN50").settings
    assert (settings.beta, settings.alpha, settings.lr, settings.capacity) == (1, 3, 5e-5, 10)
    assert resolve("dance", {}, "my_images", "RN50").settings == resolve("dance", {}, None, "RN50").settings


@pytest.mark.parametrize(
    ("method", "dataset", "views", "recipe"),
    [
        ("dance", "dtd", 64, "mix"),
        ("dance", "imagenet_r", 64, "crop"),
        ("dpe", "dtd", 1, "mix"),
        ("dpe", "imagenet", 64, "mix"),
    ],
)
def test_presets_carry_the_views(method, dataset, views, recipe):
    inputs = resolve(method, {}, dataset, "ViT-B-16").inputs
    assert (inputs.views, inputs.recipe) == (views, recipe)


def test_dpe_queries_with_view_0_except_on_imagenet_a():
    assert [resolve("dpe", {}, name, "RN50").settings.query for name in ("imagenet", "imagenet_a")] == [
        "plain",
        "reselected",
    ]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("dancee", {}, "Did you mean 'dance'"),
        ("dpe", {"lambda_nov": 0.2}, "Unknown dpe setting 'lambda_nov'"),
        ("dance", {"capacity": 0}, "capacity is 0"),
        ("dance", {"capacity": 2.5}, "capacity is 2.5"),
        ("dance", {"alpha": float("nan")}, "finite"),
        ("dance", {"dataset": "caltech"}, "Write 'caltech101'"),
        ("torch.nn.Linear", {}, "is not a method"),
    ],
)
def test_bad_settings_are_named(method, arguments, message):
    with pytest.raises(InputError, match=message):
        create_method(method, torch.eye(3), **arguments)


@pytest.mark.parametrize(
    "views", [torch.ones(32), torch.ones(1, 31), torch.ones(0, 32), torch.zeros(1, 32), torch.full((2, 32), torch.nan)]
)
def test_bad_features_leave_the_state_alone(views):
    method = create_method("dance", synthetic_stream()[0])
    with pytest.raises(InputError, match="view_features"):
        method.step(views)
    assert not method.seen
    assert not method.queues.features.any()
