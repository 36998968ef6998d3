"""Online test-time adaptation of CLIP, on PyTorch Lightning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dance_lightning.classifier import Prediction, StreamClassifier
    from dance_lightning.datamodule import StreamDataModule
    from dance_lightning.errors import InputError
    from dance_lightning.methods import Method, Output, Settings, create_method
    from dance_lightning.module import AdaptationModule

__all__ = [
    "AdaptationModule",
    "InputError",
    "Method",
    "Output",
    "Prediction",
    "Settings",
    "StreamClassifier",
    "StreamDataModule",
    "create_method",
]

# Imported on first use: Lightning and open_clip take seconds, which `create_method` and `--help` need not wait for.
_HOMES = {
    "AdaptationModule": "module",
    "InputError": "errors",
    "StreamDataModule": "datamodule",
    **dict.fromkeys(["Prediction", "StreamClassifier"], "classifier"),
    **dict.fromkeys(["Method", "Output", "Settings", "create_method"], "methods"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
