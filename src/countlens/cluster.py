"""A job's tasks on a Ray cluster. Pictures travel with them, so no shared disk is needed."""

import logging
import pickle
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError

from countlens import checkpoint
from countlens.errors import CountlensError, ModelError, UsageError, one_line
from countlens.frames import Frame
from countlens.job import Done, Job, Task, failure
from countlens.workers import Workers

_RETRIES = 5  # of a task whose worker dies
_CONNECT_SECONDS = 5
_MOST_SENT_BYTES = 1e9


@contextmanager
def ray_workers(job: Job, address: str) -> Iterator[Workers]:
    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(address)
            stack.callback(ray.shutdown)
        on_gpu = job.device.startswith("cuda")
        places = int(ray.cluster_resources().get("GPU" if on_gpu else "CPU", 0))
        remote: Any = ray.remote(max_retries=_RETRIES, num_gpus=int(on_gpu))(_work)
        model = job.model and checkpoint.lasting_name(job.model)
        arguments = job.accepted, model, job.device, job.exclude
        plan = ray.put(pickle.dumps((arguments, job.options, job.model, job.fingerprint)))

        def start(task: Task) -> Callable[[], Done]:
            sent = _packed(task)
            if sent is None:
                return partial(job.do, task)
            return partial(_result, job, task, remote.remote(plan, sent))

        # More than there are places, so that a cluster that can grow sees a queue.
        yield Workers(start, 2 * places + 2)


def _connect(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would go on trying for minutes
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("give HOST:PORT, or auto")
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise UsageError(f"no Ray cluster to be had at {address} ({one_line(error)})") from None


def _packed(task: Task) -> Task | None:
    """The task with its file's content; None if there is nothing to send."""
    if isinstance(task.source, Frame):
        return task if task.source.image else None
    try:
        if isinstance(task.source, Path) and task.source.stat().st_size < _MOST_SENT_BYTES:
            return replace(task, source=task.source.read_bytes())
    except OSError:
        pass
    return None


def _result(job: Job, task: Task, pending: Any) -> Done:
    try:
        done = ray.get(pending)
    except RayError as error:
        cause = one_line(getattr(error, "cause", None) or error)
        return failure(task, f"the cluster could not count it ({cause}); run the job again")
    if isinstance(done, CountlensError):
        raise done
    if "error" in done.records[0]:
        return done
    return replace(done, records=job.with_refusals(task, done.records))


def _work(plan: bytes, task: Task) -> Done | CountlensError:
    try:
        return _job(plan).do(task)
    except CountlensError as error:
        return error


@lru_cache(1)
def _job(plan: bytes) -> Job:
    arguments, options, model_name, fingerprint = pickle.loads(plan)
    job, node = Job(*arguments, **options), socket.gethostname()
    for error in job.refused.values():
        raise ModelError(f"on the Ray node {node}: {error}")
    if job.fingerprint != fingerprint:
        raise ModelError(f"the Ray node {node} has another version of the model; give it this one")
    for counter in job.counters:
        counter.name = model_name or counter.name
    return job
