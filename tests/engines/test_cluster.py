"""A scheduler that runs before the study and after it, with a worker process of its own."""

import resource
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import bolab
from bolab.core.errors import InputError, StorageError
from bolab.tune.tuning import tune

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("project")

STUDY = ["objective=./line.yaml", "optimizer=random", "seeds=2", "budget=40"]
LINE = """
from bolab.core.problem import Problem
from bolab.core.space import Space

class Line:
    problem = Problem(Space({{"x": {{"type": "float", "low": 0, "high": 1}}}}))

    def evaluate(self, trial):
        return {}
"""


def write_line(value):
    Path("line.yaml").write_text("_target_: user_line.Line")
    Path("user_line.py").write_text(LINE.format(value))


@contextmanager
def new_cluster(folder):
    """The scheduler's process, and the arguments that reach it."""
    file = folder / "scheduler.json"
    shared = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file"
    with ExitStack() as stack:

        def start(role):
            command = [sys.executable, "-m", "dask", *role.split(), *shared.split(), file]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(process.kill)
            return process

        scheduler, _ = start("scheduler --port 0"), start("worker --nthreads 1 --no-nanny")
        with distributed.Client(scheduler_file=file, set_as_default=False) as client:
            address = client.scheduler.address
        yield scheduler, ["engine=dask", f"engine.address={address}"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with new_cluster(tmp_path_factory.mktemp("cluster")) as (_, args):
        yield args


def test_a_full_disk_then_a_torn_and_a_damaged_line(study, same_tables, cluster):
    write_line("trial.params['x']")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    study(*STUDY, *cluster, "budget=5", "output=hurt")
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(StorageError, match=r"jsonl.*what was recorded is kept"):
            study(*STUDY, *cluster, "output=hurt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(bolab.load("hurt").trials) == 10
    torn, damaged = Path("hurt/journal").glob("*-[01].jsonl")
    torn.write_bytes(torn.read_bytes()[:-150])
    damaged.write_bytes(damaged.read_bytes().replace(b'"id":3', b'"id":8', 1))
    assert study(*STUDY, *cluster, "output=hurt") == 0
    study(*STUDY, "jobs=1", "output=sound")
    same_tables("hurt", "sound")
    assert not list(Path("hurt/journal").glob(".*"))


def test_a_worker_that_outlives_a_study_runs_the_edited_code(study, cluster):
    for value in (1, 20):
        write_line(value)
        study(*STUDY, "seeds=1", "budget=2", *cluster)
        assert list(bolab.load("results/default").trials["value"]) == [value, value]


def test_trials_on_a_cluster_tell_a_command_s_input_from_its_output(cluster):
    Path("job.sh").write_text('echo "$1" >> "$2"; echo "loss=$(($1 + $(cat offset.csv)))"')
    space = "space: {n: {type: int, low: 1, high: 40}}"
    Path("p.yaml").write_text(f"command: sh job.sh {{n}} model.bin\nmetric: loss\n{space}")
    for offset, budget, other_task in ((0, 2, [False, False]), (100, 3, [True, True, False])):
        Path("offset.csv").write_text(str(offset))
        search = tune(["objective=./p.yaml", "optimizer=random", f"budget={budget}", *cluster])
        assert [r.trial.other_task for r in search.session.history.results] == other_task


def test_a_scheduler_that_is_killed_is_a_clear_error(study, tmp_path):
    Path("faults/hang-0-2").touch()
    args = [*STUDY, "objective=./bowl.yaml", "seeds=1", "budget=4", "output=out"]
    hanging = Path("faults/hanging").absolute()

    def kill_in_mid_run(scheduler):
        while not hanging.exists() and scheduler.poll() is None:
            time.sleep(0.02)
        scheduler.kill()

    with new_cluster(tmp_path) as (scheduler, cluster):
        threading.Thread(target=kill_in_mid_run, args=[scheduler]).start()
        impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
        with impatient, pytest.raises(ConnectionError, match="the same command resumes"):
            study(*args, *cluster)
    Path("faults/hang-0-2").unlink()
    assert study(*args) == 0
    assert len(bolab.load("out").trials) == 4


@pytest.mark.parametrize(
    ("sbatch", "message"),
    [
        (None, "No such file.*sbatch"),
        ("echo no such queue >&2; exit 1", "submitted: no such queue"),
    ],
)
def test_jobs_that_a_queue_refuses_are_an_error(study, monkeypatch, caplog, sbatch, message):
    pytest.importorskip("dask_jobqueue")
    monkeypatch.setenv("PATH", str(Path.cwd()))
    if sbatch:
        Path("sbatch").write_text(f"#!/bin/sh\n{sbatch}\n")
        Path("sbatch").chmod(0o755)
    loopback = "+engine.cluster.scheduler_options.host=127.0.0.1"
    with pytest.raises(InputError, match=message):
        study(*STUDY, "objective=./bowl.yaml", "engine=slurm", "jobs=2", loopback)
    assert "Traceback" not in caplog.text


def test_a_queues_job_script_gives_its_worker_our_dask_config(study, monkeypatch):
    pytest.importorskip("dask_jobqueue")
    import dask

    Path("sbatch").write_text('#!/bin/sh\n/bin/cp "$1" job.sh; exit 1\n')
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    own = ["+engine.cluster.job_script_prologue=['module load cuda']"]
    own += ["+engine.cluster.scheduler_options.host=127.0.0.1"]
    with pytest.raises(InputError):
        study(*STUDY, "objective=./bowl.yaml", "engine=slurm", "jobs=1", *own)
    lines = Path("job.sh").read_text().splitlines()
    exported = dict(line[7:].split("=") for line in lines if line.startswith("export "))
    worker = dask.config.collect_env(exported)["distributed"]["worker"]
    assert worker == {"daemon": False, "profile": {"enabled": False}}
    assert "module load cuda" in lines


#: A queue whose jobs are process groups on this machine.
SBATCH = """
import subprocess, sys
quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
job = subprocess.Popen(["sh", "-c", open(sys.argv[1]).read()], start_new_session=True, **quiet)
print("Submitted batch job", job.pid)
"""
#: The second trial is in its first job when that reaches its walltime.
OUTLASTS_ITS_JOB = """
import os, signal, time

def f(x):
    trial, job = os.environ["BOLAB_TRIAL"], int(os.environ["JOB"])
    print(trial, job, file=open(os.environ["STARTS"], "a"), flush=True)
    if len(open(os.environ["STARTS"]).readlines()) == 2:
        os.killpg(job, signal.SIGKILL)
        time.sleep(60)
    return x
"""


def test_a_job_that_the_queue_ends_is_replaced_and_only_its_running_trial_runs_again(monkeypatch):
    pytest.importorskip("dask_jobqueue")
    Path("sbatch").write_text(f"#!{sys.executable}{SBATCH}")
    Path("scancel").write_text("#!/bin/bash\nkill -- -$1 2>/dev/null; true")
    for name in ("sbatch", "scancel"):
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    monkeypatch.setenv("STARTS", str(Path("starts").absolute()))
    Path("outlasts.py").write_text(OUTLASTS_ITS_JOB)
    Path("p.yaml").write_text("function: outlasts.py:f\nspace: {x: {type: float, low: 0, high: 1}}")
    queue = ["engine=slurm", "engine.cluster.interface=lo"]
    queue += ["+engine.cluster.job_script_prologue=['export JOB=$$']"]
    queue += ["+engine.cluster.worker_extra_args=['--dashboard-address 127.0.0.1:0']"]
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}):
        search = tune(["objective=./p.yaml", "optimizer=random", "budget=3", *queue])
    assert [result.outcome.status for result in search.session.history.results] == ["ok"] * 3
    trials, jobs = zip(*map(str.split, Path("starts").read_text().splitlines()), strict=True)
    assert trials == ("0", "1", "1", "2")
    assert jobs[0] == jobs[1] != jobs[2] == jobs[3]
