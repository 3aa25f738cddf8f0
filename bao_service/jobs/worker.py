"""A worker process: it samples, checkpoints and resumes chains, one round at a time."""

import json
import os
import pkgutil
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from bao_kernels.errors import BaofieldError
from bao_kernels.sampling.chain import Chain, Draw
from bao_service.jobs.rounds import Rounds, Turns
from bao_service.store.chain import ChainFolder, ChainWriter
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, read_record

_IDLE_SECONDS = 0.05
_ACTIVITY_SECONDS = 0.5
# Within a round, checkpoint at most this often, and for at most this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 10.0, 0.005
_SHOWN_STATS = ("acceptance_rate", "step_size")


class StoredChain(NamedTuple):
    """A chain, and the large arrays to store beside its draws."""

    chain: Chain
    averages: Callable[[], Arrays] = dict
    snapshot: Callable[[], Arrays] = dict


# Given a job folder and a number of threads, builds what chains share and returns their maker.
ChainSource = Callable[[JobFolder, int], Callable[[int], StoredChain]]


@dataclass(frozen=True)
class Assignment:
    """All that a worker is told. It reads the rest from the job folder."""

    folder: str
    turns: str
    source: str
    worker: int
    chains: list[int]
    threads: int
    snapshot_every: int | None

    def arguments(self) -> list[str]:
        """Return the arguments with which Python runs this worker."""
        return ["-m", "bao_service.jobs.worker", json.dumps(asdict(self))]


class ChainDriver:
    """One chain, restored from its newest checkpoint, and its writer."""

    def __init__(
        self, folder: ChainFolder, stored: StoredChain, snapshot_every: int | None
    ) -> None:
        self.writer = ChainWriter(folder)
        self._stored, self._chain, self._snapshot_every = stored, stored.chain, snapshot_every
        if (state := self.writer.resume()) is not None:
            self._chain.restore(state)
        self._recent: deque[tuple[float, Draw]] = deque(maxlen=20)
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS
        self._activity_due = 0.0

    def finish_round(self, rounds: Rounds, stopping: threading.Event) -> None:
        """Step to the end of the round, or until asked to stop, and commit."""
        end = rounds.end_after(self._chain.iteration)
        while self._step():
            ending = self._chain.iteration == end or stopping.is_set()
            if ending or time.monotonic() > self._checkpoint_due:
                self._commit(rounds)
            if ending or time.monotonic() > self._activity_due:
                self._report_activity()
            if ending:
                return

    def _step(self) -> bool:
        started = time.monotonic()
        try:
            draw = self._chain.step()
        except BaofieldError as error:
            self.writer.report_failure(error)
            return False
        self._recent.append((time.monotonic() - started, draw))
        self.writer.append(draw)
        draws = self._chain.iteration - self._chain.warmup
        if self._snapshot_every and draws > 0 and draws % self._snapshot_every == 0:
            self.writer.add_snapshot(draws // self._snapshot_every - 1, self._stored.snapshot())
        return True

    def _commit(self, rounds: Rounds) -> None:
        started = time.monotonic()
        averages = self._stored.averages() if self._chain.iteration in rounds.undecided() else {}
        self.writer.commit(self._chain.checkpoint(), averages)
        self.writer.keep_only(rounds.worth_keeping(self.writer.folder.checkpoints()))
        now = time.monotonic()
        self._checkpoint_due = now + max(_CHECKPOINT_SECONDS, (now - started) / _CHECKPOINT_SHARE)

    def _report_activity(self) -> None:
        # The median ignores a first step that had to compile.
        durations = sorted(seconds for seconds, _ in self._recent)
        stats = [draw.stats for _, draw in self._recent]
        self.writer.report_activity(
            {
                "iteration": self._chain.iteration,
                "step_seconds": durations[(len(durations) - 1) // 2],
                **{key: fmean(s[key] for s in stats) for key in _SHOWN_STATS if key in stats[0]},
            }
        )
        self._activity_due = time.monotonic() + _ACTIVITY_SECONDS


def work(assignment: Assignment, stopping: threading.Event) -> None:
    """Keep advancing the free chain that is furthest behind, until asked to stop."""
    job, turns = JobFolder(Path(assignment.folder)), Turns(Path(assignment.turns))
    source: ChainSource = pkgutil.resolve_name(assignment.source)
    make_chain = source(job, assignment.threads)
    folders = [ChainFolder(job, index) for index in assignment.chains]
    driver = None
    while not stopping.is_set():
        for folder in sorted(folders, key=ChainFolder.committed):
            with turns.claim(folder.index, assignment.worker) as claimed:
                rounds = Rounds(**read_record(job.rounds_file))
                if not claimed or folder.committed() >= rounds.horizon or folder.failure():
                    continue
                if not (driver and driver.writer.folder == folder and driver.writer.fence.held):
                    driver = None  # Free one chain's memory before building the next.
                    stored = make_chain(folder.index)
                    driver = ChainDriver(folder, stored, assignment.snapshot_every)
                driver.finish_round(rounds, stopping)
                break
        else:
            time.sleep(_IDLE_SECONDS)


def main() -> None:
    """Work until SIGTERM arrives, or standard input closes because the parent has gone."""
    stopping = threading.Event()

    def watch_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    threading.Thread(target=watch_input, daemon=True).start()
    try:
        work(Assignment(**json.loads(sys.argv[1])), stopping)
    except BaofieldError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
