"""Store a node in Ax's JSON and SQL stores.

Only data is stored. Classes are looked up in a fixed table, never imported by a stored name,
and user code leaves only a mark that it was there.
"""

import base64
import inspect
import json
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from ax.storage.botorch_modular_registry import ACQUISITION_FUNCTION_REGISTRY, MODEL_REGISTRY
from ax.storage.json_store.registry import CORE_DECODER_REGISTRY, CORE_ENCODER_REGISTRY

from ..acquisition.confidence import ConfidenceBound
from ..models.features import RandomFourierFeatures
from ..models.linear import BayesianLinearModel
from ..models.lofav import LOFAV
from ..models.losan import LOSAN, OFUL
from ..priors.storage import StorablePrior
from .node import GenPSNode
from .recipe import Missing, Recipe

FORMAT_VERSION = 1

_LINEAR_MODELS = (BayesianLinearModel, LOSAN, LOFAV, OFUL)


def _classes() -> dict[str, type]:
    known = (*MODEL_REGISTRY, *ACQUISITION_FUNCTION_REGISTRY, *_LINEAR_MODELS, ConfidenceBound)
    return {cls.__name__: cls for cls in known}


@lru_cache(maxsize=2)  # The SQL store encodes the strategy at every call.
def _prior_text(prior: StorablePrior) -> str:
    return base64.b64encode(prior._to_bytes()).decode()


def _freeze(value: Any) -> list[Any]:
    """A value as a tag and plain data."""
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    if isinstance(value, np.generic):
        return _freeze(value.item())
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return ["dict", {key: _freeze(item) for key, item in value.items()}]
    if isinstance(value, list | tuple):
        items = [_freeze(item) for item in value]
        return ["code"] if ["code"] in items else ["list", items]
    if isinstance(value, torch.Tensor):
        return ["tensor", value.tolist()]
    if type(value) in StorablePrior._kinds.values():
        return ["prior", _prior_text(value)]
    if type(value) is torch.nn.Identity:
        return ["identity"]
    if type(value) is RandomFourierFeatures:
        return ["fourier", value.frequencies.tolist(), value.phases.tolist()]
    if inspect.isclass(value) and _classes().get(value.__name__) is value:
        return ["class", value.__name__]
    return ["code"]


def _thaw(frozen: list[Any]) -> Any:
    match frozen:
        case ["plain", value]:
            return value
        case ["dict", items]:
            return {key: _thaw(item) for key, item in items.items()}
        case ["list", items]:
            return [_thaw(item) for item in items]
        case ["tensor", values]:
            return torch.tensor(values, dtype=torch.float64)
        case ["prior", text]:
            return StorablePrior._from_bytes(base64.b64decode(text), "The experiment's prior")
        case ["identity"]:
            return torch.nn.Identity()
        case ["fourier", frequencies, phases]:
            features = RandomFourierFeatures(len(frequencies), len(phases), seed=0)
            features.frequencies, features.phases = (_thaw(["tensor", v]) for v in frozen[1:])
            return features
        case ["class", name] if name in _classes():
            return _classes()[name]
        case ["class", _] | ["code"]:
            return Missing()
    raise ValueError(f"The experiment is damaged: its strategy holds {str(frozen)[:60]}.")


def _encode(node: GenPSNode) -> dict[str, Any]:
    return {
        "__type": GenPSNode.__name__,
        "format_version": FORMAT_VERSION,
        "recipe": json.dumps(_freeze(vars(node.recipe))),
        "name": node.name,
        "transition_criteria": list(node.transition_criteria),
        "pausing_criteria": list(node.pausing_criteria),
    }


def _decode(format_version: int, recipe: str, **fields: Any) -> GenPSNode:
    if format_version > FORMAT_VERSION:
        raise ValueError(
            f"The experiment has format version {format_version}, which is newer than this "
            f"release reads ({FORMAT_VERSION}). Upgrade botorch_genps."
        )
    return GenPSNode(recipe=Recipe(**_thaw(json.loads(recipe))), **fields)


def register() -> None:
    CORE_ENCODER_REGISTRY[GenPSNode] = _encode
    CORE_DECODER_REGISTRY[GenPSNode.__name__] = _decode
