"""How much a short run lowers the cost of trying a setting.

The model holds a setting's gain over the incumbent at the full fidelity to be N(g, v). A result at
a low rung would explain a part e of v, and move g by √e u, with u standard normal. The best plan
goes on to the full fidelity only if u passes some threshold t. For each unit of the setting's
Expected Improvement, it then costs

    min over t of   (cost of the short run + P(u > t) cost of the rest) / share of EI with u > t

which is the inverse of the Gittins index of a job in two stages (Gittins, 1979). With e = 0 it is
the cost of the whole run. With e near v, a setting that will probably lose costs far less.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bolab.core.parameters import Array
from bolab.searchers.gp.hypervolume import expected_improvement
from bolab.searchers.gp.observations import depth
from bolab.searchers.gp.surrogate import Surrogate

#: The values of u that stand for its distribution, the highest first, and their weights.
_U = torch.linspace(6, -4, 41, dtype=torch.float64)
_WEIGHTS = torch.softmax(-(_U**2) / 2, dim=0)
_TINY = 1e-12


@dataclass(frozen=True)
class Forecast:
    """The model's view of m settings, at the full fidelity and at k lower rungs."""

    #: g and v, each ``(m, 1)``, and e, ``(m, k)``.
    gain: Tensor
    variance: Tensor
    explained: Tensor

    @classmethod
    def of(cls, surrogate: Surrogate, inputs: Tensor, rungs: Sequence[float]) -> Self:
        model, count, levels = surrogate.model, len(inputs), len(rungs) + 1
        points = inputs.repeat_interleave(levels, dim=0)
        points[:, -1] = inputs.new_tensor(
            [0, *(depth(surrogate.problem, r) for r in rungs)] * count
        )
        whole = model.covariance(points).view(count, levels, count, levels)
        blocks = torch.einsum("iaib->iab", whole)
        variances = blocks.diagonal(dim1=1, dim2=2).clamp_min(_TINY)
        full, low = variances[:, :1], variances[:, 1:]
        explained = (blocks[:, 0, 1:] ** 2 / (low + model.noise)).minimum(full)
        return cls(model.marginals(inputs)[0][:, None] - surrogate.best, full, explained)

    def staged_cost(self, first: Array, rest: Array) -> Array:
        """The ``(m, k)`` costs of the best plans, from those of the two stages, which broadcast."""
        left = (self.variance - self.explained).clamp_min(_TINY).sqrt()[..., None]
        after = self.gain[..., None] + self.explained.sqrt()[..., None] * _U
        kept = (expected_improvement(after, left) * _WEIGHTS).cumsum(-1).numpy().clip(1e-300)
        cost = first[..., None] + rest[..., None] * _WEIGHTS.cumsum(0).numpy()
        with np.errstate(over="ignore"):
            return np.asarray((cost * (kept[..., -1:] / kept)).min(axis=-1))
