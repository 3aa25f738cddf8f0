import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from bao_kernels.native.shells import inner
print(inner(np.arange(4, dtype="{0}"), np.ones(4, "{0}")))
"""


def test_a_cold_cache_survives_a_race_and_a_truncated_one_is_rebuilt(tmp_path):
    def run_together(*dtypes):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        commands = ([sys.executable, "-c", PROGRAM.format(dtype)] for dtype in dtypes)
        started = [subprocess.Popen(c, env=environment, stdout=subprocess.PIPE) for c in commands]
        return [float(process.communicate()[0]) for process in started]

    assert run_together("f4", "f8") == [6, 6]
    compiled = list(tmp_path.rglob("*.nbc"))
    assert len(compiled) == 2
    for path in compiled:
        path.write_bytes(path.read_bytes()[:100])
    assert run_together("f4") == [6]


def test_a_second_process_compiles_nothing():
    gradient = """
import numpy as np
from bao_kernels import ForwardModel

model = ForwardModel(100.0, 0.2)
operators, pullback = model(np.zeros(len(model.modes)))
pullback(np.array(operators))
"""
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    for _ in range(2):
        log = subprocess.check_output([sys.executable, "-c", gradient], env=environment, text=True)
    assert "data loaded" in log
    assert "data saved" not in log
