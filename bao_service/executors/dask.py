"""Workers on a Dask cluster whose machines share the job folder.

Dask only places them. It cannot stop a running task, and may run one twice, so each task starts
the same subprocess as a local job does, and ends it once Dask no longer wants the result.
"""

import asyncio
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from bao_kernels.errors import BaofieldError, InputError
from bao_service.executors.base import LOST
from bao_service.executors.local import LocalExecutor, LocalWorker, supervise

if not find_spec("distributed"):
    raise InputError("A scheduler needs Dask: pip install distributed.")

import distributed

_CONNECT_SECONDS = 10
_HOST_ALIVE = (distributed.Status.running, distributed.Status.paused)


class DaskWorker:
    """A worker as a Dask task. While it runs, a file beside its log holds its host's address."""

    def __init__(
        self, client: distributed.Client, arguments: Sequence[str], threads: int, log: Path
    ) -> None:
        key = f"baofield-{uuid.uuid4().hex}"
        log.parent.mkdir(exist_ok=True)
        self._client, self._marker = client, log.with_name(f"{key}.running")
        self._future = client.submit(_host, list(arguments), threads, log, self._marker, key=key)
        self._stopping, self._ask_after = False, 0.0

    def poll(self) -> int | None:
        if self._stopping:
            return None if self._marker.exists() else 0
        if self._future.done():
            return self._outcome()
        return LOST if self._host_has_gone() else None

    def stop(self) -> None:
        self._stopping = True
        # Without a scheduler, the client ends its futures and closes, and hosts end their tasks.
        if not self._future.done():
            with suppress(OSError):
                self._future.cancel()

    def kill(self) -> None:
        self.stop()
        self._marker.unlink(missing_ok=True)

    def _host_has_gone(self) -> bool:
        """Dask queues the task of a dead host again, and until then calls it running."""
        if time.monotonic() < self._ask_after:
            return False
        self._ask_after = time.monotonic() + 1
        try:
            address = self._marker.read_text()
            return bool(address) and not self._client.nthreads([address])
        except OSError, RuntimeError:  # It is not running, or the scheduler has gone.
            return False

    def _outcome(self) -> int:
        if self._future.cancelled():  # The client may have closed, and cannot be asked.
            return LOST
        try:
            return self._future.result()
        except distributed.KilledWorker, distributed.CancelledError:
            return LOST
        except Exception as error:
            raise BaofieldError(
                f"A Dask worker cannot run the job: {error}\n"
                "It needs the same installation, and the job folder at the same path."
            ) from None


class DaskExecutor(LocalExecutor):
    """Runs each chain in one thread's slot of a Dask worker, and the rest of a job here.

    `threads` is what each chain then uses, by default 1.
    """

    def __init__(self, address: str, threads: int | None = None) -> None:
        super().__init__(threads)
        self.remote_threads, self._address = threads or 1, address
        self._require_scheduler()
        self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def start(self, arguments: Sequence[str], threads: int, log: Path) -> DaskWorker:
        self._require_scheduler()
        return DaskWorker(self._client, arguments, threads, log)

    def _require_scheduler(self) -> None:
        """Ask with a time limit, as a client waits for ever on a port that is open but silent."""

        async def ask() -> None:
            security = distributed.Security().get_connection_args("client")
            async with distributed.rpc(self._address, connection_args=security) as scheduler:
                await scheduler.identity()

        try:
            with ThreadPoolExecutor(1) as thread:  # A notebook's own thread already has a loop.
                thread.submit(asyncio.run, asyncio.wait_for(ask(), _CONNECT_SECONDS)).result()
        except (OSError, ValueError, TypeError) as error:
            cause = str(error) or "it does not answer"
            raise BaofieldError(
                f"Cannot use the Dask scheduler {self._address}: {cause}."
            ) from None


def _host(arguments: list[str], threads: int, log: Path, marker: Path) -> int:
    """On a Dask worker, run one of the job's workers for as long as the task is wanted."""
    host = distributed.get_worker()
    task = host.state.tasks[host.get_current_task()]
    try:
        with marker.open("x") as file:
            file.write(host.address)
    except FileExistsError:  # Dask is running the task again. The job counts its own retries.
        return LOST

    def wanted() -> bool:
        return task.state != "cancelled" and host.status in _HOST_ALIVE

    try:
        return supervise(LocalWorker(arguments, threads, log), wanted)
    finally:
        marker.unlink(missing_ok=True)
