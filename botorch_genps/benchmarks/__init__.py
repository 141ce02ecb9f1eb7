"""Head-to-head comparisons. Needs the `bench` extra.

Example:
    >>> task = Task("mine", designs, evaluate, validity=is_valid, budget=30)  # doctest: +SKIP
    >>> trials = compare(task, ["diffps", "pool", "pca-8"], seeds=5)  # doctest: +SKIP
"""

from .comparison import compare
from .tasks.base import Task

__all__ = ["Task", "compare"]
