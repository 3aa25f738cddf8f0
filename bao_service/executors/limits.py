"""The cores and memory that this process may really use, in a container or a batch job too."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def available_cores() -> int:
    """Return the cores that the affinity mask, the CPU quota and SLURM leave."""
    limits = [len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1]
    limits += [math.ceil(int(quota) / int(period)) for quota, period in _cgroup_limits("cpu.max")]
    if (allocated := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdecimal():
        limits.append(int(allocated))
    return max(1, min(limits))


def available_memory() -> int:
    """Return the bytes that can be taken without swapping or being killed."""
    limits = [int(limit) for (limit,) in _cgroup_limits("memory.max")]
    return min([psutil.virtual_memory().available, *limits])


def thread_variables(threads: int) -> dict[str, str]:
    """Return the environment that holds a process to this many threads.

    BLAS gets one, because the rounding of its sums changes with their number.
    """
    return {
        **dict.fromkeys(_BLAS_VARIABLES, "1"),
        "NUMBA_NUM_THREADS": str(threads),
        "OMP_NUM_THREADS": str(threads),
    }


def granted_threads() -> int:
    """Return the threads to which `thread_variables` has held this process."""
    return int(os.environ["NUMBA_NUM_THREADS"])


def _cgroup_limits(name: str) -> Iterator[list[str]]:
    """Yield the fields of a limit, for each control group (v2) around this process that sets it."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        if line.startswith("0::"):
            group = Path(line.removeprefix("0::/"))
            for ancestor in (group, *group.parents):
                limit = Path("/sys/fs/cgroup") / ancestor / name
                if limit.exists() and (fields := limit.read_text().split())[0] != "max":
                    yield fields
