"""Faults, on real worker processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import bolab
from bolab.config.compose import single
from bolab.engines.base import open_engine
from bolab.store.manifest import Manifest
from tests.studies import planned

pytestmark = pytest.mark.usefixtures("project")

BOWL = ["objective=./bowl.yaml", "optimizer=random", "seeds=4", "budget=5"]

# No __main__ guard, and a line that must run once.
SCRIPT = """
import sys
from bolab.compare.comparison import executed
from bolab.config.compose import parse_arguments, study

print("script ran", flush=True)
with executed(study(parse_arguments(sys.argv[1:])), "bolab run") as (_, failures):
    sys.exit(failures)
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def calls():
    return [line.split() for line in Path("faults/calls").read_text().splitlines()]


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def started(*command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job ignores Ctrl-C, and its children would too.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([sys.executable, *command], start_new_session=True, **pipes)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(params=["local", "dask"])
def engine(request):
    if request.param == "dask":
        pytest.importorskip("distributed")
    return f"engine={request.param}"


def test_every_engine_gives_the_same_tables(study, same_tables):
    pytest.importorskip("distributed")
    args = ["objective=branin", "objective.noise=1", "optimizer=gp_ei,asha", "workers=1,3"]
    for name, way in {"one": "jobs=1", "two": "jobs=2", "dask": "jobs=1 engine=dask"}.items():
        assert study(*args, "seeds=2", "budget=8", f"output={name}", *way.split()) == 0
    assert "model" in set(bolab.load("one").trials["origin"])
    same_tables("one", "two")
    same_tables("one", "dask")


def test_killed_workers_cost_only_the_run_that_always_kills(study, same_tables, engine):
    Path("faults/die-once-0-2").touch()
    Path("faults/die-2-1").touch()
    assert study(*BOWL, engine, "jobs=2", "output=hurt") == 1
    errors = [entry.error for entry in Manifest.read(Path("hurt")).runs]
    assert errors == [None, None, "its worker died, 3 times", None]
    Path("faults/die-2-1").unlink()
    assert study(*BOWL, "jobs=1", "output=hurt") == 0
    study(*BOWL, "jobs=1", "output=sound")
    same_tables("hurt", "sound")


def test_a_killed_client_leaves_no_worker_and_loses_no_trial(study, same_tables, engine):
    Path("script.py").write_text(SCRIPT)
    Path("faults/slow-0-1").touch()  # long enough for a remote worker to send what it has
    Path("faults/hang-0-2").touch()
    args = [*BOWL, "seeds=1", "output=out"]
    with started("script.py", *args, engine) as client:
        until(Path("faults/hanging").exists)
        until(lambda: any(p.read_text().count('"tell"') == 2 for p in Path().rglob("*.jsonl")))
        family = psutil.Process(client.pid).children(recursive=True)
        client.kill()
        until(lambda: all(map(gone, family)))
        assert client.stdout.read() == "script ran\n"
    Path("faults/hang-0-2").unlink()
    study(*args)
    assert [call[1] for call in calls()] == ["0", "1", "2", "2", "3", "4"]
    study(*args, "output=sound")
    same_tables("out", "sound")


def test_ctrl_c_is_clean_and_a_second_process_waits_its_turn():
    Path("script.py").write_text(SCRIPT)
    Path("faults/hang-0-2").touch()
    args = [*BOWL, "jobs=1", "output=out"]
    with started("-m", "bolab", "run", *args) as first, started_later(args) as second:
        assert "waiting for another bolab process" in second.stderr.readline()
        os.killpg(first.pid, signal.SIGINT)
        assert first.communicate(timeout=60)[1] == "bolab: interrupted; the same command resumes\n"
        assert first.returncode == 130
        Path("faults/hang-0-2").unlink()
        assert second.wait() == 0
    assert len(calls()) == 4 * 5 + 1


def started_later(args):
    until(Path("faults/hanging").exists)
    return started("script.py", *args)


def test_a_local_cluster_listens_on_loopback_only():
    pytest.importorskip("distributed")
    for_workers = ("PYTHONHASHSEED", "MALLOC_TRIM_THRESHOLD_", "MKL_NUM_THREADS")
    environment = [os.environ.get(name) for name in for_workers]

    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = (s for p in family if not gone(p) for s in p.net_connections())
        return {socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN}

    before = listening()
    with open_engine(single(["engine=dask"])["engine"], 1) as engine:
        assert engine.submit(os.getpid).result() != os.getpid()
        ports = listening() - before
    assert len(ports) >= 4 and {port.ip for port in ports} == {"127.0.0.1"}
    assert [os.environ.get(name) for name in for_workers] == environment


def test_workers_without_the_users_files_are_sent_them(project, tmp_path):
    pytest.importorskip("distributed")
    from bolab.compare.dispatch import dispatch
    from bolab.engines.payload import make_payload

    Path("centre.txt").write_text("0.9")
    folder = tmp_path
    plan = planned(*BOWL, "seeds=1", "objective.data=centre.txt", f"output={folder}")
    (job,) = plan.jobs.values()
    payload = make_payload([job.spec.objective, job.spec.optimizer], plan.files)
    for name in ("user_bowl.py", "centre.txt"):
        Path(name).unlink()
    cluster = "{_target_:distributed.LocalCluster,n_workers:0,threads_per_worker:1}"
    config = single(["engine=dask", f"engine.cluster={cluster}"])["engine"]
    config["cluster"] |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with open_engine(config, 1) as engine:
        [(ended, result)] = dispatch(engine, [job], folder, payload)
        assert (ended, result.error) == (job, None)
    Manifest(runs=plan.entries).write(folder)
    trials = bolab.load(folder).trials
    assert list(trials["value"]) == pytest.approx(list((trials["param_x"] - 0.9) ** 2))
    assert len(trials) == 5 and not Path(calls()[0][3]).is_relative_to(project)


def test_a_study_on_dask_sees_a_change_in_a_folder_of_data(study):
    pytest.importorskip("dask")
    Path("data").mkdir()
    Path("score.sh").write_text('echo "loss=$(cat "$1"/level)"\n')
    keys = "command: sh score.sh data {x}\nmetric: loss\nspace: {x: {type: float, low: 0, high: 1}}"
    Path("folder.yaml").write_text(keys)
    args = ["objective=./folder.yaml", "optimizer=random", "seeds=1", "budget=2", "output=out"]
    for level in (1, 2):
        Path("data/level").write_text(str(level))
        study(*args, "jobs=1", "engine=dask")
        assert list(bolab.load("out").trials["value"]) == [level, level]
