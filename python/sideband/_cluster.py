"""All that knows of dask.distributed."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from collections.abc import Generator, Iterator, Mapping
from typing import Any

try:
    import dask.system
    import distributed
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("a batch needs Dask; run: pip install 'sideband[dask]'") from error

from ._context import kept_context
from ._errors import Error, OptionError
from ._native import encode, lib
from ._options import Options, Use, only

# Each worker has one of these and each task needs it, so a scan gets all of a worker's threads and its GPU.
_SLOT = {"sideband": 1}
# Dask pauses a worker at 80% of its limit.
_MEMORY_SHARE = 0.7


class _OneScanAtATime(distributed.WorkerPlugin):
    name = "sideband"

    async def setup(self, worker: distributed.Worker) -> None:
        await worker.set_resources(**_SLOT)


def run_scan(path: str, folder: bytes, keywords: dict[str, Any]) -> bool | str:
    """A worker's task. Returns whether the scan was skipped, or why it failed."""
    worker, skipped = distributed.get_worker(), ctypes.c_bool()
    limit_bytes = worker.memory_manager.memory_limit
    share = {"threads": worker.state.nthreads, "memory": limit_bytes and f"{_MEMORY_SHARE * limit_bytes / 2**20:.0f}M"}
    keywords = share | {name: value for name, value in keywords.items() if value is not None}
    try:
        context = kept_context(only(Use.CONTEXT, keywords))
        context.run(lib.sb_queue_run, context.handle, encode(path), Options(keywords), folder, skipped)
    except Error as failure:
        return str(failure)
    return skipped.value


def outcomes(
    client: distributed.Client, jobs: Mapping[bytes, str], keywords: dict[str, Any]
) -> Generator[tuple[bytes, bool | str], None, None]:
    """Runs a task for each folder and its scan, and yields what each returned."""

    def submit(folder: bytes) -> Any:
        return client.submit(run_scan, jobs[folder], folder, keywords, pure=False, resources=_SLOT)

    client.register_plugin(_OneScanAtATime())
    folders, suspects = {submit(folder): folder for folder in jobs}, []
    try:
        for future in distributed.as_completed(folders, loop=client.loop):
            try:
                yield folders[future], future.result()
            except distributed.KilledWorker:
                suspects.append(folders[future])
    finally:
        client.cancel(list(folders))
    # Dask blames every task that a dying worker had been given. Alone, only the scan at fault fails.
    for folder in suspects:
        try:
            yield folder, submit(folder).result()
        except distributed.KilledWorker:
            yield folder, "each worker that took this scan died; give workers more memory, or see their logs"


def _gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name]
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, check=False
    )
    return [] if listed.returncode else listed.stdout.decode().split()


@contextlib.contextmanager
def local_client(workers: int | None) -> Iterator[distributed.Client]:
    """Workers that share out this machine. Keys made for the occasion keep its other users from sending them tasks."""
    gpus = _gpus()
    count = max(1, len(gpus)) if workers is None else workers
    if count < 1:
        raise OptionError(f"workers is {count}; give 1 or more")
    cluster: Any = distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=max(1, dask.system.CPU_COUNT // count),
        memory_limit=distributed.system.MEMORY_LIMIT // count,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        security=True,
    )
    with cluster:
        for number in range(count):
            own = {"env": {"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {}}
            cluster.worker_spec[number] = cluster.new_spec | {"options": cluster.new_spec["options"] | own}
        cluster.scale(count)
        with distributed.Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=300)
            yield client
