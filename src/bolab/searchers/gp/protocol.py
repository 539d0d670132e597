"""What a surrogate needs of its model: fit, posterior, and a state for the journal.

A model sees numbers alone: ``(n, d)`` inputs in the unit cube, and ``(n,)`` targets that are
warped, standardised, and better when higher. Its state θ is a vector that, with the same data,
gives the same posterior in any process. That is what lets a run resume and be explained.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from bolab.core.parameters import Array


@dataclass(frozen=True)
class Data:
    inputs: Tensor
    targets: Tensor
    #: The ``(n,)`` squared standard errors that the results stated, if any did.
    variances: Tensor | None = None
    #: Whether the results are known to be noisy.
    noisy: bool = False
    #: How far each of the ``(n,)`` results may be an outlier, which is 0 for most.
    suspicion: Tensor | None = None


class Model(Protocol):
    def fit(self, theta: Array | None, data: Data) -> Array:
        """A better θ than the last fit's, or the first one."""

    def condition(self, theta: Array, data: Data) -> None:
        """Take these data, as all that is known, under θ."""

    def add_fantasies(self, inputs: Tensor, targets: Tensor) -> None:
        """Add made-up results for the trials in flight, until the next ``condition``."""

    def marginals(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The ``(m,)`` mean and variance of the noiseless function at ``(m, d)`` points."""

    def smoothed(self) -> Tensor:
        """The ``(n,)`` mean at the inputs of the results."""

    def covariance(self, points: Tensor) -> Tensor:
        """The ``(m, m)`` covariance of the noiseless function at a few points."""

    def whiten(self, targets: Tensor) -> Tensor:
        """``(n, k)`` other targets for the same inputs, with their expected correlation removed."""

    def botorch(self, marginal: bool) -> Any:
        """As a BoTorch model. With ``marginal`` it may be one that is quick at single points."""

    @property
    def noise(self) -> float:
        """The variance of a result around the function."""

    @property
    def lengthscales(self) -> Array | None:
        """How far each parameter's input must move to matter, where the model knows."""
