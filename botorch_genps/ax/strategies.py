"""What a user hands to Ax's `Client`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from ax.api.client import Client
from ax.generation_strategy.generation_node import GenerationNode
from ax.generation_strategy.generation_strategy import GenerationStrategy
from botorch.acquisition import AcquisitionFunction

from .._utils import check_count, derive_seed
from ..acquisition.confidence import ConfidenceBound
from ..generation.guidance import check_guidance
from ..generation.options import SearchOptions
from ..models.confidence import ConfidenceModel
from ..priors.base import Prior, check_prior
from ..priors.screening import Cost, Validity, check_callable
from .node import GenPSNode
from .recipe import Recipe

# A box has no gradient guidance to lean on, but its proposals cost nothing.
_BOX_OPTIONS = {"num_samples": 128, "refinements": 10}


def _is_subclass(value: Any, base: type) -> bool:
    return inspect.isclass(value) and issubclass(value, base)


def genps_node(
    prior: Prior | None,
    validity: Validity | None = None,
    seed: int | None = None,
    *,
    cost: Cost | None = None,
    num_initial: int = 5,
    surrogate: Any = None,
    surrogate_options: Mapping[str, Any] | None = None,
    acquisition: type[AcquisitionFunction] | None = None,
    acquisition_options: Mapping[str, Any] | None = None,
    name: str = "GenPS",
    transition_criteria: Sequence[Any] | None = None,
    pausing_criteria: Sequence[Any] | None = None,
    **options: Any,
) -> GenerationNode:
    """A node for your own `GenerationStrategy`. It needs no data to start.

    Args:
        prior: Any `Prior`, or None for the search space's box.
        validity, cost: As for `GenPS`. They receive `n x d` tensors in the user's units and
            the prior's column order.
        seed: Fixes the campaign. If None, one is drawn, and stored with the experiment.
        num_initial: Trials are plain samples of the prior until this many have data.
        surrogate: The model of each metric: by default the manifold GP; else a BoTorch model
            class, or a function of `(train_X, train_Y)` that returns a fitted model.
        acquisition: By default, posterior draws; else a BoTorch acquisition function class,
            or `ConfidenceBound`.
        surrogate_options, acquisition_options: Keyword arguments for those two.
        name, transition_criteria, pausing_criteria: As for `GenerationNode`.
        options: The search options of `GenPS`.
    """
    if prior is None:
        options = _BOX_OPTIONS | options
    else:
        check_prior(prior)
    check_guidance(prior, SearchOptions.of(options))
    check_callable("validity", validity)
    check_callable("cost", cost)
    check_count("num_initial", num_initial)
    if isinstance(surrogate, torch.nn.Module) or not (surrogate is None or callable(surrogate)):
        raise TypeError(
            "surrogate must be a model class, or a function that returns a fitted model."
        )
    if surrogate is None and surrogate_options:
        raise ValueError("surrogate_options needs a surrogate; the manifold GP takes no options.")
    if acquisition is not None and not _is_subclass(acquisition, AcquisitionFunction):
        raise TypeError(f"acquisition must be an AcquisitionFunction class, got {acquisition!r}.")
    if acquisition is ConfidenceBound and not _is_subclass(surrogate, ConfidenceModel):
        raise TypeError("ConfidenceBound needs the class LOSAN, LOFAV or OFUL as its model.")
    recipe = Recipe(
        prior,
        derive_seed(seed),
        num_initial,
        validity,
        cost,
        surrogate,
        acquisition,
        dict(surrogate_options or {}),
        dict(acquisition_options or {}),
        options,
    )
    return GenPSNode(
        name, recipe, transition_criteria=transition_criteria, pausing_criteria=pausing_criteria
    )


def diffps_strategy(
    prior: Prior, validity: Validity | None = None, seed: int | None = None, **kwargs: Any
) -> GenerationStrategy:
    """Posterior sampling over a prior. Every trial comes from the prior, the first ones too.

    The arguments are those of `genps_node`.

    Example:
        >>> client.configure_experiment(parameters_from_prior(prior))  # doctest: +SKIP
        >>> client.set_generation_strategy(diffps_strategy(prior, seed=0))  # doctest: +SKIP
    """
    check_prior(prior)
    kwargs.setdefault("name", "DiffPS")
    return GenerationStrategy(nodes=[genps_node(prior, validity, seed, **kwargs)])


def confidence_strategy(
    model_class: type[ConfidenceModel],
    prior: Prior | None = None,
    validity: Validity | None = None,
    seed: int | None = None,
    **kwargs: Any,
) -> GenerationStrategy:
    """Optimism with `LOSAN`, `LOFAV` or `OFUL`, over a prior or the box. Arms may repeat.

    Args:
        kwargs: The model's own arguments (`features`, `noise_bound`, `norm_bound`, `delta`,
            `horizon`), and those of `genps_node`.
    """
    if not _is_subclass(model_class, ConfidenceModel):
        raise TypeError(f"model_class must be LOSAN, LOFAV or OFUL, got {model_class!r}.")
    accepted = inspect.signature(model_class).parameters
    model_options = {name: kwargs.pop(name) for name in list(kwargs) if name in accepted}
    numbers = {k: v for k, v in model_options.items() if k not in ("features", "input_transform")}
    model_class(torch.zeros(0, 1), torch.zeros(0, 1), **numbers)  # Refuse bad ones at once.
    kwargs.setdefault("name", model_class.__name__)
    node = genps_node(
        prior,
        validity,
        seed,
        surrogate=model_class,
        surrogate_options=model_options,
        acquisition=ConfidenceBound,
        **kwargs,
    )
    return GenerationStrategy(nodes=[node])


def attach_user_code(client: Client, **code: Any) -> None:
    """Give a loaded client the user code that was not stored, by its argument's name.

    That is `validity`, `cost`, a `prior` around your own generative model, your own `surrogate`
    or `acquisition`, or one of their options, such as `features`. If several nodes lack it,
    all of them receive it.
    """
    strategy = client._maybe_generation_strategy
    nodes = [node for node in getattr(strategy, "_nodes", ()) if isinstance(node, GenPSNode)]
    if not nodes:
        raise ValueError("client has no strategy from botorch_genps. Set or load one first.")
    for name, value in code.items():
        if not any(node.recipe.accepts(name) for node in nodes):
            raise ValueError(f"The strategy has no {name!r}; it lacks {nodes[0].recipe.missing()}.")
        if name == "prior":
            check_prior(value)
        elif name in ("validity", "cost") and not callable(value):
            raise TypeError(f"{name} must be a function of n x d designs, got {value!r}.")
    for name, value in code.items():
        lacking = [node for node in nodes if name in node.recipe.missing()]
        for node in lacking or [node for node in nodes if node.recipe.accepts(name)]:
            node.recipe = node.recipe.with_code(name, value)
    # If the code is new to the campaign, a database must learn that it is in use.
    client._save_generation_strategy_to_db_if_possible(strategy)


def attach_validity(client: Client, validity: Validity) -> None:
    """Give a loaded client its validity function again. It will not generate without it."""
    attach_user_code(client, validity=validity)
