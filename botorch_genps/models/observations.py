"""Check measurements on their way into a model, and find them again in one."""

from typing import Any

import numpy as np
import torch
from botorch.models import MultiTaskGP
from botorch.models.model import Model, ModelList
from torch import Tensor

from .._utils import check_finite


def as_floats(name: str, values: Any) -> Tensor:
    if not isinstance(values, Tensor):
        try:
            values = torch.tensor(np.array(values))
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} must be a tensor of numbers, got {type(values).__name__}."
            ) from error
    return values if values.is_floating_point() else values.double()


def check_outcomes(name: str, Y: Any, num_rows: int) -> Tensor:
    """`n` or `n x m` finite outcomes, as `n x m`."""
    Y = as_floats(name, Y)
    if Y.ndim not in (1, 2) or len(Y) != num_rows:
        raise ValueError(
            f"{name} must be {num_rows} x m, one row for each design; got shape {tuple(Y.shape)}."
        )
    Y = Y[:, None] if Y.ndim == 1 else Y
    check_finite(name, Y)
    return Y


def measured_designs(model: Model, width: int | None = None) -> Tensor | None:
    """The `n x d` training inputs in the user's units, if the model keeps them.

    Args:
        width: The d that is expected. A multi-task GP may have a task column beyond it.
    """
    if isinstance(model, ModelList):
        found = [X for part in model.models if (X := measured_designs(part, width)) is not None]
        return torch.cat(found).unique(dim=0) if found else None
    if getattr(model, "_has_transformed_inputs", False):
        X = model._original_train_inputs
    else:
        X = (getattr(model, "train_inputs", None) or [getattr(model, "train_X", None)])[0]
    if not isinstance(X, Tensor) or X.numel() == 0:
        return None
    X = X.detach().reshape(-1, *X.shape[-2:])[0]
    if isinstance(model, MultiTaskGP) and X.shape[-1] - 1 == width:
        is_task = torch.arange(X.shape[-1], device=X.device) == model._task_feature
        wanted = torch.isin(X[:, model._task_feature], X.new_tensor(model._output_tasks))
        return X[wanted][:, ~is_task]
    return X


def example_tensor(module: Any) -> Tensor | None:
    """A tensor with the dtype and device that a model or acquisition function expects."""
    if not isinstance(module, torch.nn.Module):
        return None
    for part in module.modules():
        if (X := measured_designs(part)) is not None:
            return X
        if isinstance(like := getattr(part, "_like", None), Tensor):
            return like
    tensors = (*module.parameters(), *module.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)
