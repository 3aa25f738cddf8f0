"""Run the set-up of Babić et al. through the product's jobs, and tabulate and draw the results.

    python validation/paper.py [CASE ...] [--only chains|fits] [--cores N] [--out runs/paper]
    python validation/paper.py --box 400 --wiggle-amplitude 5    # a trial

The same command resumes. A case has two parts: its field-level chains, and the fits to P(k), which
all cases of one mock and cutoff share. Each finished part updates validation/results/paper.json
and paper.md, and docs/figures/paper_*.png. A trial writes all of those to its own folder instead.
"""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from bao_kernels.errors import BaofieldError
from bao_service.executors.limits import thread_variables
from bao_service.executors.local import LocalExecutor

ROOT = Path(__file__).resolve().parents[1]
PARTS = "chains", "fits"


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", help="such as A-lagrangian-0.15; by default all")
    add("--list", action="store_true", help="name the cases, and run nothing")
    add("--only", choices=[*PARTS, "report"], help="one part, or just redraw from paper.json")
    add("--cores", type=int, help="use at most this many")
    add("--out", type=Path, help="the jobs' folder: runs/paper, or a temporary one for a trial")
    add("--ess", type=int, default=100, help="effective samples of β; more extend the chains")
    add("--chains", type=int, default=2, help="for each case; each has its own warm-up")
    add("--warmup", type=int, help="iterations of each chain, in place of the default")
    add("--again", action="store_true", help="also run tabulated parts whose folders are gone")
    add("--box", type=float, default=2000.0, help="in Mpc/h, for a trial")
    add("--wiggle-amplitude", type=float, default=1.0, help="for a trial")
    options = parser.parse_args()
    if options.cores is not None and options.cores < 1:
        parser.error("--cores must be at least 1")
    return options


def main(options):
    executor = LocalExecutor(options.cores)
    os.environ.update(thread_variables(executor.cores))  # Read when NumPy and Numba load.

    from paper_cases import BOX, CASES, ESS, Setup
    from paper_jobs import run_chains, run_fits
    from paper_table import Table

    if options.list:
        print("\n".join(CASES))
        return
    if unknown := set(options.cases) - set(CASES):
        sys.exit(f"There is no case {min(unknown)}. --list names them.")
    box, amplitude = options.box, options.wiggle_amplitude
    if (box, amplitude) == (BOX, 1) and options.ess >= ESS:
        out = (options.out or ROOT / "runs" / "paper").resolve()
        table = Table(ROOT / "validation" / "results", ROOT / "docs" / "figures", box, amplitude)
    else:
        parent = (options.out or Path(tempfile.gettempdir()) / "baofield-paper").resolve()
        if parent.is_relative_to(ROOT):
            sys.exit("A trial writes nothing into the repository, so choose an --out outside it.")
        out = parent / f"trial-{box:g}-{amplitude:g}"
        table = Table(out, out, box, amplitude)
    setup = Setup(out, box, amplitude, options.chains, options.warmup)

    parts = {}
    for case in (CASES[name] for name in options.cases or CASES):
        parts["chains", case.name] = case
        if case.fits:
            parts.setdefault(("fits", case.fits), case)
    failed = []
    for (part, name), case in parts.items():
        if options.only not in (None, part):
            continue
        path, row = out / part / name, table.read()[part].get(name)
        enough = row and (part == "fits" or row["target_ess"] >= options.ess)
        if enough and not (path.exists() or options.again):
            print(f"The table already has the {part} of {name}.")
            continue
        print(f"The {part} of {name} are in {path}.", flush=True)
        try:
            if part == "chains":
                row = run_chains(setup, case, path, executor, options.ess)
            else:
                row = run_fits(setup, case, path, executor)
        except BaofieldError as error:  # One failure should not cost a night's other cases.
            print(f"Error: {error}", file=sys.stderr)
            failed.append(f"the {part} of {name}")
        else:
            table.update({part: {name: row}})
    if options.only == "report":
        table.update({})
    print(f"The table is {table.markdown_file}.")
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Chains then checkpoint.
    try:
        main(parse_arguments())
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command to resume.")
