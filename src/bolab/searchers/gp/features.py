"""From the unit cube to the model's inputs.

An ordered parameter is one column. A categorical one is a column a choice, so that no choice lies
between two others. An inactive parameter stands at one fixed place, so settings that differ only
in what they do not use are the same point to the model.
"""

import math

import numpy as np

from bolab.core.parameters import Array
from bolab.core.space import Space

ONE_HOT = math.sqrt(0.5)  # two choices then lie 1 apart, like the two ends of a range

#: From this many values on, an integer is searched like a float.
FINE = 30


class Features:
    def __init__(self, space: Space) -> None:
        kinds = list(space.free.values())
        unordered = [p.type == "categorical" and p.size > 2 for p in kinds]
        #: For each coordinate of the cube, how many values it has.
        self.sizes = np.array([p.size for p in kinds], dtype=float)
        #: The coordinates that become the first columns, unchanged.
        self.ordered = np.flatnonzero(np.logical_not(unordered))
        self.unordered = np.flatnonzero(unordered)
        counts = self.sizes[self.unordered].astype(int)
        self._owner = np.repeat(self.unordered, counts)
        self._cells = np.array([(i + 0.5) / count for count in counts for i in range(count)])
        self.width = len(self.ordered) + len(self._owner)
        #: For each column, whether it has so few values that neighbours are far apart. A choice's
        #: column has two, however many choices there are.
        self.coarse = np.append(self.sizes[self.ordered] < FINE, np.ones(len(self._owner), bool))
        #: For each coordinate of the cube, whether it may be inactive.
        self.conditional = np.array([bool(p.when) for p in kinds], dtype=bool)

    def __call__(self, units: Array) -> Array:
        """``(m, dim)`` snapped coordinates to ``(m, width)`` inputs."""
        inputs = units[:, self.ordered]
        if self.conditional.any():
            inputs = np.where(np.isnan(inputs), 0.5, inputs)
        if len(self._owner):
            chosen = np.abs(units[:, self._owner] - self._cells) < 1e-9
            inputs = np.hstack([inputs, ONE_HOT * chosen])
        return inputs

    def inverse(self, inputs: Array) -> Array:
        """The coordinates nearest to ``(m, width)`` inputs that need not be any setting's."""
        units = np.empty((len(inputs), len(self.sizes)))
        units[:, self.ordered] = inputs[:, : len(self.ordered)]
        for coordinate in self.unordered:
            columns = np.flatnonzero(self._owner == coordinate)
            strongest = inputs[:, len(self.ordered) + columns].argmax(axis=1)
            units[:, coordinate] = self._cells[columns[strongest]]
        return units
