"""Every design that a search has tried, scored by every reward."""

import torch
from torch import Tensor

from ..acquisition.reward import Reward
from ..priors.screening import Screen

_SAME = 1e-4  # Designs are copies if no feature differs by more than this.


class Archive:
    """Collects screened designs, and picks the parents of the next round and the winners.

    Args:
        excluded: Designs that no candidate may copy.
        measured: Designs that a candidate may copy only if `replay` is set, or as a last resort.
    """

    def __init__(
        self, reward: Reward, screen: Screen, excluded: Tensor, measured: Tensor, replay: bool
    ) -> None:
        self.reward, self.screen = reward, screen
        self.encode = screen.prior._space.encoding.encode
        self.excluded = self.encode(excluded)
        self.measured = self.encode(measured[:0] if replay else measured)
        self.X = excluded[:0]
        self.values = excluded.new_zeros(reward.q, 0)
        self.novel = torch.zeros(0, dtype=torch.bool, device=excluded.device)
        self._states: list[Tensor] = []
        self._fitness: list[Tensor] = []

    def copies(self, X: Tensor, features: Tensor) -> Tensor:
        return (torch.cdist(self.encode(X), features, p=torch.inf) < _SAME).any(-1)

    def add(
        self,
        proposed: Tensor,
        states: Tensor | None,
        *,
        from_table: bool = False,
        compete: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Screen and score designs. Returns their `q x n` rewards and which passed the screen."""
        X, passed = self.screen(proposed, from_table)
        values = self.reward.function(X).to(X).nan_to_num(-1e30, 1e30, -1e30)
        if states is not None:
            self._states.append(states)
            # A rejected design is a parent only while there is no other.
            self._fitness.append(values.clamp(-1e6, 1e6) - 1e7 * ~passed)
        if compete:
            copies = passed & self.copies(X, self.excluded)
            self.screen.rejections["being pending, avoided or used"] += int(copies.sum())
            kept = passed & ~copies
            self.X = torch.cat([self.X, X[kept]])
            self.values = torch.cat([self.values, values[:, kept]], dim=1)
            self.novel = torch.cat([self.novel, ~self.copies(X[kept], self.measured)])
        return values, passed

    def parents(self, n: int) -> Tensor:
        """`n` states for each reward, copied from its few best."""
        best = torch.cat(self._fitness, dim=1).argsort(dim=1, descending=True, stable=True)
        count = min(max(1, n // 8), best.shape[1])
        return torch.cat(self._states)[best[:, torch.arange(n) % count].flatten()]

    def winners(self, allow_measured: bool = False) -> Tensor:
        """The best design for each reward in turn, no two alike; fewer if they run out."""
        available = self.novel | allow_measured
        chosen = []
        for values in self.values:
            for choice in (available & self.novel, available):
                if choice.any():
                    chosen.append(self.X[values.where(choice, -torch.inf).argmax()][None])
                    available = available & ~self.copies(self.X, self.encode(chosen[-1]))
                    break
        return torch.cat([self.X[:0], *chosen])
