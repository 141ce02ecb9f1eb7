"""Named settings of DiffPS, which the design tasks and the sphere can compare."""

from typing import Any

# As in the paper: one Thompson draw, no refinement, and no rows among the candidates.
_PLAIN: dict[str, Any] = {"num_draws": 1, "refinements": 0, "use_table": False}

VARIANTS: dict[str, dict[str, Any]] = {
    "thompson": {"num_draws": 1},
    "gradient-free": {"guidance": "resample"},
    "unguided": _PLAIN | {"guidance": "none"},
    "renoise": _PLAIN | {"guidance": "none", "refinements": 4},
    "resample": _PLAIN | {"guidance": "resample"},
    "gradient": _PLAIN | {"guidance": "gradient"},
    "likelihood": _PLAIN | {"guidance": "likelihood"},
    "likelihood-pc": _PLAIN | {"guidance": "likelihood", "sampler": "predictor-corrector"},
    "likelihood-search": _PLAIN | {"guidance": "likelihood", "oracle": "search"},
    "retrain": _PLAIN | {"guidance": "retrain"},
}
