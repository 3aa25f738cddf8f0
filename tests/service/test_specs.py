import math
import subprocess
import sys
from pathlib import Path

import pytest

from bao_kernels.errors import InputError
from bao_service.jobs.kinds import KINDS, load_job, parse_job
from bao_service.specs.parsing import read_toml

EXAMPLES = Path(__file__).parents[2] / "examples"


def parse_example(setting, value):
    settings = table = read_toml(EXAMPLES / "catalogue.toml")
    *sections, key = setting.split(".")
    for section in sections:
        table = table.setdefault(section, {})
    table[key] = value
    if value is None:
        del table[key]
    return parse_job(settings, locate=lambda name: Path("/uploads") / name)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("kind", "fieldlevel", "did you mean 'field_level'"),
        ("kind", None, "kind is required"),
        ("samplr.chains", 2, "did you mean 'sampler'"),
        ("cosmology.omega_m", 0.3, "cosmology: unknown key 'omega_m'; did you mean 'Omega_m'"),
        ("cutoff", 0.1, r"belongs under \[model\]"),
        ("model", 3, "model must be a table"),
        ("data.box", None, "data.box is required"),
        ("data.box", 1e6, "data.box = 1000000.0: should be less than or equal to 20000"),
        ("data.min_mass", math.nan, "finite"),
        ("data.grid", "delta.npy", "either 'catalog' or 'grid'"),
        ("data.window", "cic", "'window' applies to a grid"),
        ("cosmology.h", None, "for CAMB h"),
        ("cosmology.linear_power", "pk.dat", "'Omega_b' has no effect"),
        ("model.cutoff", 0.001, "must lie between"),
        ("model.assignment", "ngp", "no gradient"),
        ("priors.beta", [1.2, 0.8], "low < high"),
        ("sampler.chains", True, "valid integer"),
    ],
)
def test_mistakes_are_named_in_one_line(setting, value, message):
    with pytest.raises(InputError, match=message) as error:
        parse_example(setting, value)
    assert "\n" not in str(error.value)


def test_files_are_found_in_any_section_and_located_by_the_caller():
    spec = parse_example("initial_field", {"grid": "ic.npy", "redshift": 0})
    assert spec.input_files() == {
        "data.catalog": Path("/uploads/galaxies.npy"),
        "initial_field.grid": Path("/uploads/ic.npy"),
    }


def test_paths_are_relative_to_the_job_file():
    assert load_job(EXAMPLES / "demo.toml").data.grid == EXAMPLES / "mock.npy"


@pytest.mark.parametrize("kind", KINDS)
def test_every_setting_is_described(kind):
    schema = KINDS[kind].spec.model_json_schema()
    for section in schema, *schema["$defs"].values():
        assert [key for key, it in section["properties"].items() if "description" not in it] == []


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli", {"numpy", "pydantic", "rich"}),
        ("jobs.kinds", {"numpy", "numba"}),
        ("jobs.field_level", {"numba", "scipy", "zarr", "xarray"}),
    ],
)
def test_slow_imports_wait_until_they_are_needed(module, heavy):
    code = f"import sys, bao_service.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
