"""A few of the kills of validation/kills.py: real field-level chains under a real service."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
SCRIPT = HERE.parents[1] / "validation" / "kills.py"


def test_kills_of_workers_and_the_server_change_no_bit(tmp_path):
    command = [sys.executable, SCRIPT, "--work", tmp_path, "--kills", "4", "--seconds", "900"]
    # However fast the chains, the job then has further to go at each kill.
    pace = {
        "PYTHONPATH": os.pathsep.join([str(HERE / "site"), str(HERE)]),
        "KILLS_LOG": str(tmp_path / "kills.json"),
        "KILLS": "4",
    }
    outcome = subprocess.run(command, env=os.environ | pace, capture_output=True, text=True)

    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert "4 kills" in outcome.stdout
