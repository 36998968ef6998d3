"""Reading the context that CoOp has learnt, from a checkpoint that need not be trusted."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dance_lightning.errors import InputError


class _Inert:
    """Stands in for every class that a checkpoint names, such as its optimiser and scheduler. None of them runs."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()


def read_context(path: Path) -> Tensor:
    """The ``[M, width]`` context of a checkpoint. Its prefix and suffix belong to the training classes, and stay."""
    if not path.is_file():
        raise InputError(f"There is no context file {path}. Check the path.")
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Inert, name) for name in named]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        context = checkpoint.get("state_dict", checkpoint)["ctx"].detach().float()
    except Exception as error:  # zipfile, pickle and torch each raise their own kinds
        raise InputError(
            f"{path} is not a CoOp checkpoint with a context under state_dict → ctx. "
            "Give the file prompt_learner/model.pth.tar-N, not the archive that holds it."
        ) from error
    if context.ndim != 2 or not context.numel() or not context.isfinite().all():
        raise InputError(
            f"The context in {path} has shape {list(context.shape)}, or is not finite. "
            "Give one that all classes share, of shape [tokens, width]."
        )
    return context
