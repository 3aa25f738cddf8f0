"""The jobs of other kinds whose code a coverage job runs on each mock."""

from pathlib import Path

from bao_service.specs.compare import CompareSpec
from bao_service.specs.coverage import CoverageSpec
from bao_service.specs.data import Data
from bao_service.specs.field_level import FieldLevelSpec, Sampler
from bao_service.specs.mock import MockSettings
from bao_service.specs.parsing import validate


def field_level_spec(spec: CoverageSpec, data_file: Path = Path()) -> FieldLevelSpec:
    """Return the field-level job for one mock, checked as if the user had written it."""
    mock, priors = spec.mock, spec.priors
    source = {"catalog": data_file} if mock.catalog else {"grid": data_file, "quantity": "delta"}
    if mock.from_priors:  # The model then describes the data exactly.
        priors = priors.model_copy(update={"rescale": priors.rescale is True})
    place = mock.model_dump(include={"box", "redshift", "line_of_sight"})
    settings = {
        "data": Data.model_validate(place | source),
        "cosmology": spec.cosmology,
        "model": spec.model,
        "priors": priors,
        "sampler": spec.sampler.model_dump(include=set(Sampler.model_fields)),
    }
    return validate(FieldLevelSpec, settings, Path)


def compare_spec(spec: CoverageSpec) -> CompareSpec:
    """Return the comparison that fits P(k) to one mock."""
    shared = "cosmology", "model", "reconstruction", "fit"
    settings = {name: getattr(spec, name) for name in shared}
    settings |= {"mock": mock_settings(spec), "field_level": "none"}
    settings["priors"] = {"beta": spec.priors.beta}  # The others are those of field level.
    return validate(CompareSpec, settings, Path)


def mock_settings(spec: CoverageSpec) -> MockSettings:
    """Return one mock, in the middle of the range of β."""
    given = spec.mock.model_dump(include=set(MockSettings.model_fields))
    if spec.mock.beta_range:
        given["beta"] = sum(spec.mock.beta_range) / 2
    return MockSettings(**given)
