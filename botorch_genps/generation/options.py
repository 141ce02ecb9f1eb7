"""The settings of a search."""

from dataclasses import dataclass, fields
from typing import Any, Self

from .._utils import check_choice, check_count, check_positive
from ..priors.samplers import SAMPLERS

GUIDANCE = ("auto", "gradient", "likelihood", "retrain", "resample", "none")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The keyword options of `GenPS`, `DiffPS`, `optimize_acqf_manifold` and the Ax strategies.

    Args:
        guidance: How samples are led to high reward. "gradient" climbs the reward through the
            denoiser; "likelihood" aims at a target value; "retrain" fits a conditional model and
            samples it at the target; "resample" needs no gradient; "none" samples plainly.
            "auto" takes the first of "gradient", "resample" and "none" that applies.
        oracle: The target for "likelihood" and "retrain": the best row's reward ("dataset"),
            or the highest that bisection finds reachable ("search").
        sampler: "multistep" or "predictor-corrector".
        num_samples: Proposals in each round, the N of best of N. A batch shares its proposals,
            and draws N / sqrt(q) for each candidate.
        refinements: Rounds that perturb the best designs so far, by less and less.
        use_table: Whether the table's rows compete, and serve as starting points.
        num_draws: Posterior draws whose mean improvement a candidate maximizes. 1 is Thompson
            sampling, which batches of more than four always use.
        max_distance: The farthest a candidate may be from the table, in units of its spacing.
        tolerance: The highest `cost` that a candidate may have.
        least_costly: If no design is within `tolerance`, return the least costly and warn.
    """

    guidance: str = "auto"
    oracle: str = "dataset"
    sampler: str = "multistep"
    num_samples: int = 32
    refinements: int = 4
    use_table: bool = True
    num_draws: int = 32
    max_distance: float | None = None
    tolerance: float = 0.0
    least_costly: bool = False

    def __post_init__(self) -> None:
        check_choice("guidance", self.guidance, GUIDANCE)
        check_choice("oracle", self.oracle, ("dataset", "search"))
        check_choice("sampler", self.sampler, SAMPLERS)
        check_count("num_samples", self.num_samples)
        check_count("refinements", self.refinements, least=0)
        check_count("num_draws", self.num_draws)
        if self.tolerance != 0:
            check_positive("tolerance", self.tolerance)
        if self.max_distance is not None:
            check_positive("max_distance", self.max_distance)
        if self.oracle == "search" and self.guidance not in ("likelihood", "retrain"):
            raise ValueError("oracle='search' needs guidance='likelihood' or guidance='retrain'.")

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise TypeError(f"Unknown options {unknown}. The search options are {known}.")
        return cls(**options)
