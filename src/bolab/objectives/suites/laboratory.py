"""Published tables of real experiments and training runs, each read as a ``table`` objective."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from bolab.data.reader import read_sheet
from bolab.objectives.suites import pick
from bolab.objectives.suites.files import DataFile, find_files, find_table
from bolab.objectives.table import TableObjective

_ARYLATION = DataFile(
    "reactions/direct_arylation.csv",
    "b-shields/edbo/9b41eac3f6d9e520547702fd5b0c7ef6441625a4"
    "/experiments/data/direct_arylation/experiment_index.csv",
    "2e07b31fdc537098feb11cbf53dacdbaeffcb946b565144d77edaeb8d97bddfd",
)
_ARYLATION_FACTORS = ["Base_SMILES", "Ligand_SMILES", "Solvent_SMILES", "Concentration", "Temp_C"]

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
    """The yields of a reaction (Shields et al. 2021)."""

    def __init__(self, data_dir: str | None = None) -> None:
        path = find_files([_ARYLATION], data_dir)[0]
        super().__init__(str(path), "yield", "maximize", _ARYLATION_FACTORS)


class Materials(TableObjective):
    """Five campaigns in materials science (Liang et al. 2021)."""

    def __init__(
        self, task: str, data_dir: str | None = None, noisy: bool = False, seed: int = 0
    ) -> None:
        direction, checksum = _MATERIALS[pick("task", task, self.tasks())]
        name = f"{task.replace('_', ' ')}_dataset.csv"
        file = DataFile(f"materials/{name}", f"{_MATERIALS_ORIGIN}/{name}", checksum)
        path = find_files([file], data_dir)[0]
        *space, target = read_sheet(path).cells.columns
        super().__init__(str(path), target, direction, space, noisy=noisy, seed=seed)

    @staticmethod
    def tasks() -> list[str]:  # type: ignore[override]
        return list(_MATERIALS)


_EDBO = "doyle-lab-ucla/edboplus/f5d1687e834d33c77598767c5383a919f9a58034/examples/publication"
_OLYMPUS = (
    "aspuru-guzik-group/olympus/440b6b58ebfcaa2391cff7e94b570fb4fda98d68/src/olympus/datasets"
)
_NMT = "Este1le/hpo_nmt/7bd0a402b332a6fdea8bdfeabb0271afa5c5be1f/datasets"


class _Tradeoff(NamedTuple):
    file: str
    #: The published files. Those without a checksum have no header, and are joined side by side.
    parts: list[DataFile]
    parameters: str
    goals: dict[str, str]
    other_results: str = ""


def _part(origin: str, sha256: str | None = None, name: str | None = None) -> DataFile:
    return DataFile(f"tradeoffs/{name or origin.rpartition('/')[2]}", origin, sha256)


_TRADEOFFS = {
    "yield_cost": _Tradeoff(
        "experiments_yield_and_cost.csv",
        [
            _part(
                f"{_EDBO}/BMS_yield_cost/data/experiments_yield_and_cost.csv",
                "3bfdeeb6a55ed316efbc95a8158f9476bb851f37eda48330f1d0ae820d6cf0cd",
            )
        ],
        "base ligand solvent concentration temperature",
        {"yield": "maximize", "cost": "minimize"},
    ),
    "suzuki": _Tradeoff(
        "dataset_B1.csv",
        [
            _part(
                f"{_EDBO}/Suzuki/data/dataset_B1.csv",
                "5fa422e48772adae3fc2ba5b9dd0318d8ab0badd78ab788accc26d5df9ce183e",
            )
        ],
        "ligand base solvent ligand_equivalent",
        {"objective_conversion": "maximize", "objective_selectivity": "maximize"},
    ),
    "lnp3": _Tradeoff(
        "lnp3.csv",
        [_part(f"{_OLYMPUS}/dataset_lnp3/data.csv", name="lnp3.data")],
        "drug_input solid_lipid solid_lipid_input liquid_lipid_input surfractant_input",
        {
            "drug_loading": "maximize",
            "encap_efficiency": "maximize",
            "particle_diameter": "minimize",
        },
    ),
    "redoxmers": _Tradeoff(
        "redoxmers.csv",
        [_part(f"{_OLYMPUS}/dataset_redoxmers/data.csv", name="redoxmers.data")],
        "r1_label r3_label r4_label r5_label",
        {"abs_lam_diff": "minimize", "ered": "minimize", "gsol": "minimize"},
    ),
} | {
    f"translation_{language}": _Tradeoff(
        f"translation_{language}-en.csv",
        [_part(f"{_NMT}/{language}-en.{kind}") for kind in ("hyps", "evals")],
        "bpe_symbols num_layers num_embed num_hidden attention_heads learning_rate",
        {"bleu": "maximize", "decode_seconds": "minimize"},
        "perplexity updates gpu_memory parameters",
    )
    for language in ("so", "sw")
}


def _with_header(names: list[str], *parts: bytes) -> bytes:
    rows = zip(*(part.strip().splitlines() for part in parts), strict=True)
    lines = [b",".join(b" ".join(row).replace(b",", b" ").split()) for row in rows]
    return b"\n".join([",".join(names).encode(), *lines, b""])


class Tradeoffs(TableObjective):
    """Tables with several results. ``goals`` replaces a task's own, as ``constraints`` may need.

    Reactions (Garrido Torres et al. 2022), formulations and molecules (Hickman et al. 2023), and
    translation models (Zhang and Duh 2020).
    """

    def __init__(
        self,
        task: str,
        goals: Mapping[str, str] | None = None,
        constraints: Sequence[str] | None = None,
        data_dir: str | None = None,
    ) -> None:
        table = _TRADEOFFS[pick("task", task, self.tasks())]
        space = table.parameters.split()
        if table.parts[0].sha256:
            path = find_files(table.parts, data_dir)[0]
        else:
            convert = partial(_with_header, [*space, *table.goals, *table.other_results.split()])
            path = find_table(f"tradeoffs/{table.file}", table.parts, convert, data_dir)
        super().__init__(
            str(path), space=space, goals=goals or table.goals, constraints=constraints
        )

    @staticmethod
    def tasks() -> list[str]:  # type: ignore[override]
        return list(_TRADEOFFS)


_TASKSET_ORIGIN = (
    "machinelearningnuremberg/DPL/de44b74030a7d4bb37467add431e6fac19cd357a"
    "/data/taskset/FixedTextRNNClassification_imdb_"
)
_TASKSET = (
    *("patch128_LSTM128_avg_bs64", "patch128_LSTM128_embed128_bs64", "patch32_GRU128_bs128"),
    *("patch32_IRNN64_relu_avg_bs128", "patch32_IRNN64_relu_last_bs128", "patch32_LSTM128_bs128"),
    *("patch32_VRNN128_tanh_bs128", "patch32_VRNN64_tanh_avg_bs128"),
)
_ADAM = "beta1 beta2 epsilon exponential_decay l1 l2 learning_rate linear_decay"


def _curves_as_rows(published: bytes) -> bytes:
    """A row for each setting and epoch. The first loss of a curve is from before any training."""
    rows = [
        run["hp"] | {"epoch": epoch, "val_loss": loss}
        for run in json.loads(published)
        for epoch, loss in enumerate(run["valid"]["loss"][1:], 1)
    ]
    return pd.DataFrame(rows).astype({"val_loss": "float32"}).to_parquet()


class TaskSet(TableObjective):
    """The learning curves of 1,000 settings of Adam on recurrent networks (Metz et al. 2020)."""

    def __init__(self, task: str, data_dir: str | None = None) -> None:
        name = pick("task", task, self.tasks())
        parts = [DataFile(f"taskset/{name}.json", f"{_TASKSET_ORIGIN}{name}.json")]
        path = find_table(f"taskset/{name}.parquet", parts, _curves_as_rows, data_dir)
        fidelity = {"name": "epoch", "resumable": True, "reports": True}
        super().__init__(str(path), "val_loss", "minimize", _ADAM.split(), fidelity)

    @staticmethod
    def tasks() -> list[str]:  # type: ignore[override]
        return list(_TASKSET)
