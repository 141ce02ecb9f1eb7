"""Everything that a node needs to generate, as the user gave it."""

from dataclasses import dataclass, field, replace
from typing import Any

from ax.exceptions.core import UserInputError


class Missing:
    """Stands where user code was when an experiment was saved."""


@dataclass(frozen=True)
class Recipe:
    """See `genps_node` for the fields. Any of them that held user code may be `Missing`."""

    prior: Any
    seed: int
    num_initial: int
    validity: Any = None
    cost: Any = None
    surrogate: Any = None
    acquisition: Any = None
    surrogate_options: dict[str, Any] = field(default_factory=dict)
    acquisition_options: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    def missing(self) -> list[str]:
        slots = {**self.acquisition_options, **self.surrogate_options, **vars(self)}
        return sorted(name for name, value in slots.items() if isinstance(value, Missing))

    @property
    def can_fit(self) -> bool:
        return set(self.missing()).isdisjoint(["prior", "surrogate", *self.surrogate_options])

    def require_code(self) -> None:
        cures = [
            "attach_validity(client, validity)"
            if name == "validity"
            else f"attach_user_code(client, {name}=...)"
            for name in self.missing()
        ]
        if cures:
            raise UserInputError(
                f"This experiment was run with user code that is never stored: {self.missing()}. "
                f"Give it again with botorch_genps.ax.{' and '.join(cures)}."
            )

    def accepts(self, name: str) -> bool:
        slots = ("validity", "cost", "prior", "surrogate", "acquisition")
        return name in (*slots, *self.surrogate_options, *self.acquisition_options)

    def with_code(self, name: str, code: Any) -> "Recipe":
        changes: dict[str, Any] = {
            group: {**getattr(self, group), name: code}
            for group in ("surrogate_options", "acquisition_options")
            if name in getattr(self, group)
        }
        return replace(self, **(changes or {name: code}))
