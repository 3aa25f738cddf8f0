"""On PYTHONPATH, this lets a service's job decide on one round for each kill of a trial."""

import math
import os
import sys
from pathlib import Path

if "bao_service.api.job_process" in sys.orig_argv:
    from toy_job import hold_after

    def rounds():
        log = Path(os.environ["KILLS_LOG"])
        kills = log.read_text().count("victim") if log.exists() else 0
        return kills if kills < int(os.environ["KILLS"]) else math.inf

    hold_after(rounds)
