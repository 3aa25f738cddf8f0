"""Does any request make the service fail? `python validation/service_fuzz.py [EXAMPLES]`

Runs Schemathesis over every route of a service of its own. Requests go to a finished job, so that
they get past the 404; those that change a job go to a second one.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bao_client import Client
from service_common import BAOFIELD, TOY_KINDS, serving

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance,ignored_auth"
CONFIGURATION = """
[[operations]]
include-method = "GET"
parameters = {{ job_id = "{read}" }}

[[operations]]
include-method = "POST"
parameters = {{ job_id = "{changed}", wait = 0 }}

# Drawing figures takes seconds.
[[operations]]
include-operation-id = "write_report"
generation.max-examples = 2
"""


def main(folder: Path, examples: str) -> int:
    (folder / "centre.txt").write_text("1")
    toy = {"kind": "toy", "centre": folder / "centre.txt", "max_draws": 30}
    with serving(folder / "service", "--max-queue", "3", **TOY_KINDS) as (url, token, _):
        read, changed = jobs = [Client(url, token).submit(toy, cores=1) for _ in range(2)]
        for job in jobs:
            job.wait(show=False)
        configuration = CONFIGURATION.format(read=read.id, changed=changed.id)
        (folder / "schemathesis.toml").write_text(configuration)
        command = [BAOFIELD.with_name("st"), "run", f"{url}/v1/openapi.json", "--checks", CHECKS]
        command += ["--header", f"Authorization: Bearer {token}", "--max-examples", examples]
        command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
        status = subprocess.run(command, cwd=folder).returncode
    if "Traceback" in (log := (folder / "service.log").read_text()):
        sys.exit(log)
    return status


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), sys.argv[1] if len(sys.argv) > 1 else "50"))
