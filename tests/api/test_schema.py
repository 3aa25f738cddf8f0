import subprocess
import sys
from pathlib import Path

from bao_service.jobs.kinds import KINDS


def test_the_schema_describes_every_kind(service):
    schemas = service.http.get("/v1/openapi.json").json()["components"]["schemas"]
    kinds = [schemas[choice["$ref"].rpartition("/")[2]] for choice in schemas["Job"]["oneOf"]]
    assert {kind["properties"]["kind"]["const"] for kind in kinds} == {*KINDS, "toy", "family"}


def test_schemathesis_finds_no_fault(service, finished, tmp_path):
    """A short run of the routes that start nothing. validation/service_fuzz.py has them all."""
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\njob_id = "{finished.id}"\n')
    command = [
        *(Path(sys.executable).with_name("st"), "run", f"{service.url}/v1/openapi.json"),
        *("--header", f"Authorization: Bearer {service.token}"),
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *("--include-method", "GET", "--phases", "fuzzing", "--max-examples", "10"),
        *("--generation-deterministic", "--suppress-health-check", "too_slow"),
        *("--request-timeout", "120"),
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
