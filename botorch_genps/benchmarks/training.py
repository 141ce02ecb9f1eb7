"""Train each prior of a benchmark once, and keep it beside the results."""

import hashlib
import json
import time
from typing import Any

from torch import Tensor

from .._utils import write_atomically
from ..priors.base import Prior
from .runner import Settings, one_thread


def fingerprint(rows: Tensor) -> str:
    return hashlib.sha256(rows.float().cpu().numpy().tobytes()).hexdigest()[:12]


def trained(
    kind: Any, designs: Any, rows: Tensor, settings: Settings, **options: Any
) -> tuple[Prior, float]:
    """A prior fitted with seed 0 on one thread, and the seconds that took."""
    folder = settings.out / "priors"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{kind.__name__}-{fingerprint(rows)}.safetensors"
    timing = path.with_suffix(".json")
    if not timing.exists():
        with one_thread():
            start = time.thread_time()
            prior = kind.fit(designs, seed=0, **options)
            seconds = time.thread_time() - start
        prior.save(path)
        write_atomically(timing, json.dumps({"seconds": seconds}).encode())
    return kind.load(path), json.loads(timing.read_text())["seconds"]
