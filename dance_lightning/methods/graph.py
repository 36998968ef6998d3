"""Replaying a method's step as a CUDA graph, which launches its hundreds of small kernels as one."""

import copy

import torch
from torch import Tensor

from dance_lightning.errors import InputError
from dance_lightning.methods.base import Method, Output

WARM_UP_STEPS = 3


class GraphedStep:
    """``GraphedStep(method, views)(view_features)`` is ``method.step(view_features)``, for a method on a GPU.

    The step must read no value back and change its buffers in place. Recording it leaves the state as it was.
    """

    def __init__(self, method: Method, views: int) -> None:
        self.method, self.graph = method, torch.cuda.CUDAGraph()
        self.views = method.text[:1].repeat(views, 1)  # [V, d]; the graph reads each sample from here
        before = copy.deepcopy(method.state_dict())
        with torch.cuda.device(self.views.device):
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):  # libraries set themselves up, which cannot be recorded
                for _ in range(WARM_UP_STEPS):
                    method.advance(self.views)
            try:
                with torch.cuda.graph(self.graph):  # it waits for the warm-up
                    self.output = method.advance(self.views)
            except RuntimeError as error:
                raise InputError(f"This method's step cannot be recorded, so run it eagerly. {error}") from error
        method.load_state_dict(before)

    @torch.inference_mode()
    def __call__(self, view_features: Tensor, patches: None = None) -> Output:
        views = self.method.checked(view_features)
        if len(views) != len(self.views):
            raise InputError(f"This step was recorded for {len(self.views)} views, not {len(views)}. Record another.")
        self.views.copy_(views)
        self.graph.replay()
        return copy.deepcopy(self.output)  # the next replay overwrites it
