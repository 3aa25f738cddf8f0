"""A bad input gets one short message, the same through every interface."""

import subprocess
import tomllib

import numpy as np
import pytest
from bao_client import InvalidInputError

JOB = """kind = "field_level"
data = { catalog = "galaxies.npy", box = 150.0, redshift = 0.0 }
cosmology = { Omega_m = 0.3, linear_power = "linear.dat", linear_power_redshift = 0.0 }
model = { cutoff = 0.2 }
"""
# For each fault, words by which its message must name the cause or the cure.
CAUSES = {
    "wrong units": "scale = 0.001",
    "NaN": "NaN",
    "transfer file": "transfer",
    "unknown key": "did you mean 'cutoff'",
}


def write_faulty_job(fault, folder, spectrum, rng):
    positions = rng.uniform(0, 150, (2000, 3))
    table, job = [spectrum.k, spectrum.power], JOB
    match fault:
        case "wrong units":
            positions *= 1000
        case "NaN":
            positions[17, 1] = np.nan
        case "transfer file":
            table = [spectrum.k, *[np.sqrt(spectrum.power / spectrum.k**0.967)] * 12]
        case "unknown key":
            job = job.replace("cutoff", "cutof")
    np.save(folder / "galaxies.npy", positions)
    np.savetxt(folder / "linear.dat", np.column_stack(table))
    (folder / "job.toml").write_text(job)
    return folder / "job.toml"


def refusal_by_command(service, *arguments):
    done = subprocess.run(
        service.command(*arguments), env=service.environment, capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stdout
    return done.stderr.removeprefix("Error: ").removesuffix("\n")


def refusal_by_http(service, job):
    settings = tomllib.loads(job.read_text())
    for table, key in ("data", "catalog"), ("cosmology", "linear_power"):
        name = settings[table][key]
        upload = service.http.post("/v1/uploads", content=job.with_name(name).read_bytes())
        settings[table][key] = f"{upload.json()['reference']}/{name}"
    answer = service.http.post("/v1/jobs", json=settings, params={"wait": 50})
    assert answer.status_code == 422, answer.text
    return answer.json()["detail"]


@pytest.mark.parametrize("fault", CAUSES)
def test_every_interface_gives_the_same_message(fault, service, spectrum, rng, tmp_path):
    job = write_faulty_job(fault, tmp_path, spectrum, rng)
    message = refusal_by_command(service, "run", job, "--out", tmp_path / "out")
    assert CAUSES[fault] in message
    assert len(message.splitlines()) <= 2
    assert not (tmp_path / "out").exists()

    assert refusal_by_http(service, job) == message
    assert refusal_by_command(service, "submit", job) == message
    with pytest.raises(InvalidInputError) as refusal:
        service.client.submit(job, wait=50)
    assert str(refusal.value) == message
