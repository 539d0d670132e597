"""Published tables that measure one space on several tasks, for studies of related searches."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

from bolab.objectives.suites import pick
from bolab.objectives.suites.files import DataFile, find_files, find_table
from bolab.objectives.table import TableObjective

_QUANTILE = (
    "geoalgo/A-Quantile-based-Approach-for-Hyperparameter-Transfer-Learning"
    "/31cdb2ff29576201c365e77cb1d04d94f83bfe1a/src/blackbox/offline_evaluations"
)
_BAYBE = "emdgroup/baybe/02177ac04c2c981d516ef23ca881a77fe628adcf/benchmarks/data"


class _Table(NamedTuple):
    file: DataFile
    task_column: str
    parameters: str
    target: str
    direction: str


_FAMILIES = {
    "deepar": _Table(
        DataFile(
            "related/DeepAR.csv.zip",
            f"{_QUANTILE}/DeepAR.csv.zip",
            "70869c97d28733d7eef2f7dac11a8a846d3e792038acc72017f61fbfb8de0a83",
        ),
        "task",
        "hp_num_layers hp_num_cells hp_dropout_rate_log hp_learning_rate_log "
        "hp_num_batches_per_epoch_log hp_context_length_ratio_log",
        "metric_CRPS",
        "minimize",
    ),
    "xgboost": _Table(
        DataFile(
            "related/XGBoost.csv.zip",
            f"{_QUANTILE}/XGBoost.csv.zip",
            "07bc5e4087cb408ac154871c1b64caf3f1c163ba9b05c0c703db78a0ec815349",
        ),
        "task",
        "hp_log2_min_child_weight hp_subsample hp_colsample_bytree hp_log2_gamma hp_log2_lambda "
        "hp_eta hp_max_depth_index hp_log2_alpha",
        "metric_error",
        "minimize",
    ),
    "aryl_halides": _Table(
        DataFile("related/aryl_halide.csv", f"{_BAYBE}/aryl_halide/data.csv"),
        "aryl_halide",
        "base ligand additive",
        "yield",
        "maximize",
    ),
}


def _unpacked(archive: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        return files.read(files.namelist()[0])


def _find(family: str, data_dir: str | None) -> tuple[_Table, Path]:
    table = _FAMILIES[pick("family", family, _FAMILIES)]
    if (name := table.file.name).endswith(".zip"):
        return table, find_table(name.removesuffix(".zip"), [table.file], _unpacked, data_dir)
    return table, find_files([table.file], data_dir)[0]


class Family(TableObjective):
    """DeepAR and XGBoost (Salinas et al. 2020), or a coupling reaction (Ahneman et al. 2018)."""

    def __init__(self, family: str, task: str, data_dir: str | None = None) -> None:
        keys, path = _find(family, data_dir)
        space, column = keys.parameters.split(), keys.task_column
        super().__init__(
            str(path), keys.target, keys.direction, space, task=task, task_column=column
        )

    @staticmethod
    def tasks(family: str, data_dir: str | None = None) -> list[str]:  # type: ignore[override]
        keys, path = _find(family, data_dir)
        return TableObjective.tasks(str(path), keys.task_column)
