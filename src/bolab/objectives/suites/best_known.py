"""Finds the best known setting of every YAHPO task, and stores it beside this file.

python -m bolab.objectives.suites.best_known [DATA_DIR]
"""

import json
import sys

import numpy as np

from bolab.core.parameters import Array
from bolab.core.space import Params
from bolab.objectives.suites.yahpo import BEST_KNOWN, Network, Yahpo, load_network

#: The samples, climbers and margin of each restart. Fewer samples a climber reach more basins.
_RESTARTS = {
    "lcbench": [(20_000, 96, 0.125)] * 3 + [(2_000, 256, 1.0)],
    "rbv2_xgboost": [(4_000, 24, 0.125)],
}


def search(
    network: Network, task: int, samples: int, climbers: int, margin: float, seed: int
) -> Params:
    """A random sample, then a hill climb from each of its best points with ever shorter steps."""
    rng, space, fidelity = np.random.default_rng(seed), network.space, network.scenario.fidelity

    def quality(units: Array) -> Array:
        settings = [space.decode(row) | {fidelity.name: fidelity.high} for row in units.tolist()]
        return network.predict(task, settings)[:, 0]

    # The networks often peak on a face of the box, where the draws in the margin land.
    points = rng.uniform(-margin, 1 + margin, (samples, space.dim)).clip(0, 1)
    values = quality(points)
    for step in np.geomspace(0.3, 0.003, 40):
        # The field narrows as the steps do, so that the last rounds polish only the leaders.
        leaders = np.argsort(-values, kind="stable")[: max(3, round(climbers * step / 0.3))]
        points, values = points[leaders], values[leaders]
        shape = (len(points), 32, space.dim)
        moves = step * rng.standard_cauchy(shape) * (rng.random(shape) < 0.35)
        tried = (points[:, None] + moves).clip(0, 1)
        found = quality(tried.reshape(-1, space.dim)).reshape(shape[:2])
        best = np.arange(len(points)), found.argmax(axis=1)
        better = found[best] > values
        points[better], values[better] = tried[best][better], found[best][better]
    return space.decode(points[values.argmax()])


def main(data_dir: str | None = None) -> None:
    lines = []
    for name, restarts in _RESTARTS.items():
        network = load_network(name, data_dir)
        for task in network.tasks:
            found = [search(network, task, *effort, seed) for seed, effort in enumerate(restarts)]
            scores = map(Yahpo(name, task, data_dir).score, found)
            best = found[int(np.argmax([score.quality or 0.0 for score in scores]))]
            lines.append(f'"{name} {task}": {json.dumps(best)}')
    BEST_KNOWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
