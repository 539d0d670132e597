"""The one score by which every candidate is judged, in ``gp_ei`` and in ``gp_halving``:

    log gain + log P(every limit is kept) + log P(it ends in time) − log cost

The gain is the acquisition, or with several goals the expected gain of hypervolume. The limits'
term is that of Gardner et al. (2014). The cost is the share of a full evaluation that the gain
takes and, before a deadline, its seconds (Snoek et al. 2012).
"""

import math
from dataclasses import dataclass

from torch import Tensor

from bolab.searchers.gp.acquisitions import Scores
from bolab.searchers.gp.cost import LATE, Costs

#: Steep enough to outweigh any score, yet it still leads a search toward quicker settings.
_BARRIER = 1e4


@dataclass(frozen=True)
class Score:
    #: log P(every limit is kept), where there are limits.
    log_feasible: Scores | None = None
    #: What settings take, where time counts.
    costs: Costs | None = None

    def __call__(self, log_gain: Tensor, inputs: Tensor, share: Tensor | float = 1.0) -> Tensor:
        """From ``(..., m)`` gains, and their shares of a full evaluation, at ``(m, d)`` inputs."""
        total = log_gain - (share.log() if isinstance(share, Tensor) else math.log(share))
        if self.log_feasible:
            total = total + self.log_feasible(inputs)
        if self.costs:
            log_in_time, log_seconds = self.costs.terms(inputs)
            total = total + log_in_time + _if_late(log_in_time) - log_seconds
        return total

    def late_last(self, values: Tensor, inputs: Tensor) -> Tensor:
        """For an acquisition that is no gain, and so cannot be weighed against a risk or a cost."""
        return values + _if_late(self.costs.terms(inputs)[0]) if self.costs else values


def _if_late(log_in_time: Tensor) -> Tensor:
    """A setting that will probably not end in time comes after all others."""
    return _BARRIER * (log_in_time - LATE).clamp(max=0)
