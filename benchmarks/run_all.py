"""Print every table of ratios in docs/performance.md: `python benchmarks/run_all.py [NAME ...]`

It needs the `peers` extra, BAOFIELD_TEST_DATA, two idle cores and about 25 minutes.
"""

import subprocess
import sys
from pathlib import Path

NAMES = "against_jax", "extensions", "nufft", "stages", "memory", "interfaces"

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
