"""A worker process: it samples, checkpoints and resumes chains, one round at a time."""

import errno
import json
import os
import pkgutil
import platform
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, median_low
from typing import NamedTuple

import numpy as np

from bao_kernels.errors import BaofieldError
from bao_kernels.sampling.chain import Chain, Draw
from bao_service.executors.limits import granted_threads
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.stop import Abandoned, StopRequest
from bao_service.jobs.throttle import Throttle
from bao_service.jobs.turns import Turns
from bao_service.store.chain import ChainFolder, ChainWriter
from bao_service.store.fence import DiskFullError, SupersededError
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, DamagedError, read_record
from bao_service.store.provenance import environment

# These need an exit status of their own: on a full disk, not even the log can be written.
EXIT_DISK_FULL, EXIT_DAMAGED = errno.ENOSPC, errno.EIO

_IDLE_SECONDS = 0.05
# Changing chains costs a restore, so a turn takes in further rounds until it is this long.
_TURN_SECONDS = 1.0
# A stop waits for a draw that is quicker than this, and abandons any other.
_QUICK_STEP_SECONDS = 0.2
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
    chains: int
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
        self._committed = self.writer.iteration
        self._durations: deque[float] = deque(maxlen=20)
        self._draws: deque[Draw] = deque(maxlen=20)
        self._checkpoints = Throttle(seconds=10, share=0.005)
        self._checkpoints.postpone()
        self._activity = Throttle(seconds=0.5, share=1)
        self._stepping_seconds = self._busy_seconds = 0.0

    def take_turn(self, rounds: Rounds, stop: StopRequest) -> None:
        """Step to the end of a round, or until asked to stop, and commit."""
        writer, began = self.writer, time.monotonic()
        round_end, ending = rounds.end_after(writer.iteration), writer.iteration >= rounds.horizon
        while not ending:
            started = time.monotonic()
            if not self._step(rounds, stop):
                return
            needed, ending = False, stop.made
            if writer.iteration == round_end:
                needed, round_end = round_end >= rounds.pending, rounds.end_after(round_end)
                ending |= writer.iteration == rounds.horizon or started > began + _TURN_SECONDS
            if needed or ending or self._checkpoints.due:
                with stop.saving(), self._checkpoints.doing():
                    averages = self._stored.averages() if needed else {}
                    self._commit(self._chain.checkpoint(), averages, rounds)
            self._busy_seconds += time.monotonic() - started
            if ending or self._activity.due:
                self._report_activity()

    def _step(self, rounds: Rounds, stop: StopRequest) -> bool:
        """Append a draw, and return False if the chain has failed instead."""
        uncommitted = self.writer.iteration > self._committed
        quick = uncommitted and self._durations[-1] < _QUICK_STEP_SECONDS
        before = None
        if uncommitted and not quick:  # An abandoned step leaves the chain's own state half done.
            before = {key: np.array(value) for key, value in self._chain.checkpoint().items()}
        started = time.monotonic()
        try:
            if quick:
                draw = self._chain.step()
            else:
                with stop.abandonable():
                    draw = self._chain.step()
        except Abandoned:
            if before is not None:
                with stop.saving():
                    self._commit(before, {}, rounds)
            if self._draws:
                self._report_activity()
            raise
        except BaofieldError as error:
            self.writer.report_failure(error)
            return False
        self._durations.append(time.monotonic() - started)
        self._stepping_seconds += self._durations[-1]
        self._draws.append(draw)
        self.writer.append(draw)
        draws = self.writer.iteration - rounds.warmup
        if self._snapshot_every and draws > 0 and draws % self._snapshot_every == 0:
            self.writer.add_snapshot(draws // self._snapshot_every - 1, self._stored.snapshot())
        return True

    def _commit(self, state: Mapping[str, np.ndarray], averages: Arrays, rounds: Rounds) -> None:
        self.writer.commit(state, averages)
        self._committed = self.writer.iteration
        self.writer.keep_only(rounds.worth_keeping(self.writer.folder.checkpoints()))

    def _report_activity(self) -> None:
        stats = [draw.stats for draw in self._draws]
        activity = {
            "iteration": self.writer.iteration,
            "step_seconds": median_low(self._durations),  # It ignores a step that had to compile.
            "stepping_seconds": self._stepping_seconds,
            "storing_seconds": self._busy_seconds - self._stepping_seconds,
            **{key: fmean(s[key] for s in stats) for key in _SHOWN_STATS if key in stats[0]},
        }
        with self._activity.doing():
            self.writer.report_activity(activity)


def work(assignment: Assignment, stop: StopRequest) -> None:
    """Keep advancing the free chain that is furthest behind, until asked to stop.

    With a worker for each chain, no other is ever free. Otherwise chains take turns, so a job
    finishes on however many of its workers find a place.
    """
    job, turns = (
        JobFolder(Path(assignment.folder)),
        Turns(Path(assignment.turns), assignment.worker),
    )
    folders = [ChainFolder(job, index) for index in range(assignment.chains)]
    current = assignment.worker
    turns.release_predecessors()
    turns.switch_to(current)
    with stop.abandonable():
        source: ChainSource = pkgutil.resolve_name(assignment.source)
        make_chain = source(job, min(assignment.threads, granted_threads()))
    driver = None
    while turns.open and not stop.made:
        if (folder := _next_turn(folders, current, turns)) is None:
            time.sleep(_IDLE_SECONDS)
            continue
        if not (driver and folder.index == current and driver.writer.fence.held):
            driver, current = (
                None,
                folder.index,
            )  # Free one chain's memory before building the next.
            with stop.abandonable(), suppress(SupersededError):
                driver = ChainDriver(folder, make_chain(current), assignment.snapshot_every)
        # Read only under the fence: an outdated schedule would delete checkpoints that are needed.
        rounds = _schedule(job)
        if driver and turns.holds(current):
            with suppress(SupersededError):  # By a stale worker, which will not keep it.
                driver.take_turn(rounds, stop)


def _next_turn(folders: list[ChainFolder], current: int, turns: Turns) -> ChainFolder | None:
    rounds = _schedule(folders[0].job)
    # Comparing whole rounds, and keeping the current chain on a tie, avoids needless switches.
    queue = sorted(
        (rounds.end_after(committed), folder.index != current, folder.index)
        for folder in folders
        if (committed := folder.committed()) < rounds.horizon
    )
    for _, _, index in queue:
        if not folders[index].failure() and turns.switch_to(index):
            return folders[index]
    return None


def _schedule(job: JobFolder) -> Rounds:
    return Rounds(**read_record(job.rounds_file))


def main() -> None:
    """Run the assignment on the command line."""
    stop = StopRequest()
    stop.listen()
    try:
        with suppress(OSError):  # A full disk is reported at the first write that matters.
            os.write(1, f"Started on {platform.node()} with {environment()}\n".encode())
        work(Assignment(**json.loads(sys.argv[1])), stop)
    except Abandoned:
        pass
    except DiskFullError:
        sys.exit(EXIT_DISK_FULL)
    except DamagedError as error:
        print(error)
        sys.exit(EXIT_DAMAGED)
    except BaofieldError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
