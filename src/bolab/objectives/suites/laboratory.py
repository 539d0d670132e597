"""Real experiments: a reaction (Shields et al. 2021) and materials (Liang et al. 2021)."""

from bolab.objectives.suites.files import DataFile, find_files
from bolab.objectives.suites.tasks import pick_task
from bolab.objectives.table import TableObjective

_ARYLATION = DataFile(
    "reactions/direct_arylation.csv",
    "b-shields/edbo/9b41eac3f6d9e520547702fd5b0c7ef6441625a4"
    "/experiments/data/direct_arylation/experiment_index.csv",
    "2e07b31fdc537098feb11cbf53dacdbaeffcb946b565144d77edaeb8d97bddfd",
)

_MATERIALS_ORIGIN = "PV-Lab/Benchmarking/7585c517ad88e676c42c6bf24a8ad278e01ddb21/datasets"
_MATERIALS = {
    "AgNP": ("minimize", "d25ec6fbb178bbb1b58350ff1c933034b409cdced4f9b20f7d7be61ffaed0d08"),
    "AutoAM": ("maximize", "01ec270fcaae908ff8bea85b420c4cc7c4b0cddff6f6e63fe1b156082fd266b6"),
    "Crossed_barrel": (
        "maximize",
        "2c01f875f3c210e986ca6142bf20f417884c2ad7d6f008c2fc574b44a3d5f606",
    ),
    "P3HT": ("maximize", "db33eeb63e3f09ebeb3c1985c14b39e4284668b3ed1fc6a23d17998c21a45dde"),
    "Perovskite": ("minimize", "9e9c5c2c698902ae17ba5e8f037c7f10d5889c02a419fe3897e4724f805263b9"),
}


class Arylation(TableObjective):
    def __init__(self, data_dir: str | None = None) -> None:
        super().__init__(str(find_files([_ARYLATION], data_dir)[0]), "yield", "maximize")


class Materials(TableObjective):
    def __init__(
        self, task: str, data_dir: str | None = None, noisy: bool = False, seed: int = 0
    ) -> None:
        direction, checksum = _MATERIALS[pick_task(task, self.tasks())]
        name = f"{task.replace('_', ' ')}_dataset.csv"
        file = DataFile(f"materials/{name}", f"{_MATERIALS_ORIGIN}/{name}", checksum)
        path = str(find_files([file], data_dir)[0])
        super().__init__(path, direction=direction, noisy=noisy, seed=seed)

    @staticmethod
    def tasks() -> list[str]:
        return list(_MATERIALS)
