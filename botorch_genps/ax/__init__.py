"""Generation strategies for Ax's `Client`. Importing this lets Ax save and load them."""

from . import storage as _storage
from .parameters import parameters_from_prior
from .strategies import (
    attach_user_code,
    attach_validity,
    confidence_strategy,
    diffps_strategy,
    genps_node,
)

_storage.register()

__all__ = [
    "attach_user_code",
    "attach_validity",
    "confidence_strategy",
    "diffps_strategy",
    "genps_node",
    "parameters_from_prior",
]
