"""Workers of a Dask cluster: one on this machine, a running one, or one from a job queue."""

import logging
import operator
import os
import time
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import dask
import distributed

from bolab.core.errors import InputError, blamed, notify
from bolab.core.recipe import Recipe, build, locate
from bolab.engines.base import Engine
from bolab.engines.payload import Payload, install, uninstall

_LOOPBACK = "127.0.0.1"
#: Seconds between counts of the workers.
_RECOUNT = 1.0
_WORKERS = {
    "distributed.worker.profile.enabled": False,  # sampling would add to the measured overhead
    "distributed.worker.daemon": False,  # objectives may start processes
}
_OWN_CLUSTER = _WORKERS | {
    "distributed.scheduler.allowed-failures": 0,  # bolab retries, and finds the run at fault
    "distributed.nanny.pre-spawn-environ": {},  # it would be set in the caller's process too
}


class _PayloadPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Also reaches workers that join, or restart, later."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload

    def setup(self, worker: object) -> None:
        install(self.payload)

    def teardown(self, worker: object) -> None:
        uninstall(self.payload.id)


def _publish(topic: str, message: Any) -> None:
    distributed.get_worker().log_event(topic, message)


def _local_cluster(jobs: int) -> Any:
    return distributed.LocalCluster(
        n_workers=jobs,
        threads_per_worker=1,
        memory_limit=0,
        host=_LOOPBACK,
        # Without a dashboard the scheduler still serves HTTP, by default on port 8787.
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        silence_logs=logging.CRITICAL,
    )


def _cluster(recipe: Recipe) -> Any:
    """A queue's job scripts do not carry this process's Dask config, so they export it."""
    if job := getattr(locate(recipe["_target_"]), "job_cls", None):
        usual = dask.config.get(f"jobqueue.{job.config_name}.job-script-prologue", None)
        exports = [
            f"export DASK_{key.replace('.', '__').upper()}={value}"
            for key, value in _WORKERS.items()
        ]
        prologue = recipe.get("job_script_prologue") or usual or []
        recipe = {**recipe, "job_script_prologue": [*prologue, *exports]}
    return build(recipe)


def _scale(cluster: Any, jobs: int) -> None:
    """``scale`` alone only logs a job that the queue refuses, and we would wait for ever."""
    if not isinstance(cluster, distributed.SpecCluster):
        cluster.scale(jobs)
        return
    while len(cluster.worker_spec) < jobs:
        cluster.worker_spec.update(cluster.new_worker_spec())
    try:
        cluster.sync(lambda: cluster)  # awaiting a cluster starts what it lacks
    except (OSError, RuntimeError) as error:
        for job in cluster.workers.values():
            job.status = distributed.Status.failed  # or the cluster would refuse to close
        cause = str(error).rpartition("stderr:")[2].strip()
        raise InputError(f"engine.cluster: its jobs cannot be submitted: {cause}") from None


class _ReplaceLostJobs(distributed.Adaptive):  # type: ignore[misc]
    """Dask's adaptive scaling, which by itself still counts a job that the queue has ended."""

    @property
    def plan(self) -> Any:
        return self.cluster.requested


class DaskEngine(Engine):
    """Joins the scheduler at ``address``, or else starts ``jobs`` workers of a ``cluster``."""

    remote = True
    deaths = (distributed.KilledWorker,)

    def __init__(
        self, jobs: int, address: str | None = None, cluster: Recipe | None = None
    ) -> None:
        if address and cluster:
            raise InputError("engine: has both an address and a cluster; keep one")
        with ExitStack() as undo:
            self._client = self._connect(jobs, address, cluster, undo)
            self._executor = self._client.get_executor(pure=False)
            undo.callback(self._executor.shutdown, wait=False)
            topic = f"bolab-{uuid.uuid4().hex}"
            self.relay, self.inbox = partial(_publish, topic), SimpleQueue()
            self._client.subscribe_topic(topic, lambda event: self.inbox.put(event[1]))
            self._workers, self._counted = len(self._client.nthreads()), time.monotonic()
            if not self._workers:
                notify(f"waiting for the first worker to join {self._client.scheduler.address}")
            self._undo = undo.pop_all()

    @staticmethod
    def _connect(jobs: int, address: str | None, cluster: Any, undo: ExitStack) -> Any:
        place: Any = address
        if not address:
            undo.enter_context(dask.config.set(_OWN_CLUSTER))
            if "PYTHONHASHSEED" not in os.environ:  # which Dask sets here, for its workers
                undo.callback(os.environ.pop, "PYTHONHASHSEED", None)
            with blamed("engine"):
                place = undo.enter_context(_cluster(cluster) if cluster else _local_cluster(jobs))
                if cluster:
                    _scale(place, jobs)
                if hasattr(place, "job_cls"):
                    place.adapt(Adaptive=_ReplaceLostJobs, minimum_jobs=jobs, maximum_jobs=jobs)
        try:
            return undo.enter_context(distributed.Client(place, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"engine.address: no scheduler answers at {address}: {error}"
            ) from None

    @property
    def slots(self) -> int:
        """One a worker process, whatever its threads, so that no run slows another's clock."""
        if time.monotonic() - self._counted > _RECOUNT:
            with suppress(OSError):  # the futures tell of a scheduler that is gone
                self._workers, self._counted = len(self._client.nthreads()), time.monotonic()
        return max(self._workers, 1)

    def upload(self, payload: Payload) -> str:
        self._client.register_plugin(_PayloadPlugin(payload), name=payload.id)
        self._undo.callback(self._unregister, payload.id)
        return payload.id

    def queue(self) -> Any:
        """A new queue, which a call may take along to its worker."""
        return distributed.Queue(client=self._client)

    def _unregister(self, payload_id: str) -> None:
        with suppress(Exception):  # the scheduler may be gone, or a worker may be starting
            self._client.unregister_worker_plugin(payload_id)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As one opaque call: Dask would search the arguments for keys and futures.
            call, key = partial(fn, *args, **kwargs), f"bolab-{uuid.uuid4().hex}"
            future: Future[Any] = self._executor.submit(operator.call, call, key=key)
        # Once it has ended Dask must forget it, or it would run again when its worker is lost.
        forget = partial(
            self._client.cancel, distributed.Future(key, self._client), asynchronous=True
        )
        future.add_done_callback(lambda _: self._client.loop.add_callback(forget))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if wait:
            self._executor.shutdown()
        self._undo.close()
