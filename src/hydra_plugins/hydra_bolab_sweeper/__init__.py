"""``hydra/sweeper=bolab``. Every Hydra application imports this, so it imports only Hydra."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper


@dataclass
class BolabSweeperConf:
    """The keys of ``hydra.sweeper``, which docs/integrations.md explains."""

    _target_: str = f"{__name__}.BolabSweeper"
    # A mapping is typed Any: as an optional dict, OmegaConf cannot add to it with "+".
    params: Any = None
    budget: int | None = None
    max_time: Any = None
    direction: Any = None
    metric: str | None = None
    goals: Any = None
    constraints: list[str] | None = None
    noisy: bool = False
    history: str | None = None
    related: Any = None
    seed: int | None = None
    optimizer: str | None = None
    overrides: list[str] = field(default_factory=list)
    n_jobs: int | None = None
    # The Optuna sweeper's own keys, so that its users' configs run.
    n_trials: int | None = None
    sampler: dict[str, Any] = field(default_factory=lambda: {"seed": None})
    study_name: str | None = None
    storage: Any = None
    max_failure_rate: float | None = None


ConfigStore.instance().store("bolab", BolabSweeperConf, "hydra/sweeper", provider="bolab")


class BolabSweeper(Sweeper):
    def __init__(self, **keys: Any) -> None:
        """The keys are read from the config that ``setup`` is given."""

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        from hydra.core.plugins import Plugins

        self.config, self.hydra_context = config, hydra_context
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        from bolab.integrations.hydra import sweep

        sweep(self, arguments)
