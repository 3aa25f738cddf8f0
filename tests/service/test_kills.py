"""A few of the kills of validation/kills.py: real field-level chains under a real service."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "validation" / "kills.py"


def test_kills_of_workers_and_the_server_change_no_bit(tmp_path):
    command = [sys.executable, SCRIPT, "--work", tmp_path, "--kills", "4", "--seconds", "900"]
    outcome = subprocess.run(command, capture_output=True, text=True)

    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert "4 kills" in outcome.stdout
