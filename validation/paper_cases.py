"""The cases of Babić et al., the jobs that run them, and the numbers in the paper's text."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bao_kernels.mocks import MOCK_A, MOCK_B
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.mock import GRIDS

MOCKS = {"A": MOCK_A, "B": MOCK_B}
CUTOFFS = 0.15, 0.18, 0.2
BOX, ESS = 2000.0, 100
MOCK_SEEDS = {"A": 1, "B": 2}
_CHAIN_SEED = 3
_COSMOLOGY = {"Omega_m": 0.3, "preset": "paper"}
# These set the templates' level, on which σ(β) hardly depends. The table has the error they leave.
_LEVEL_PAIRS = 16


class Case(NamedTuple):
    """One field-level inference.

    A variant is "fixed" (FixedIC), "sampled" (the bias), or "rescaled": with a free smooth factor
    on the spectrum, which the paper does not have.
    """

    mock: str
    basis: str
    cutoff: float
    variant: str = ""

    @property
    def name(self):
        return "-".join(filter(None, (self.mock, self.basis, f"{self.cutoff:g}", self.variant)))

    @property
    def fits(self):
        """The name of its fits to P(k). They neither know the phases nor rescale."""
        return None if self.variant in ("fixed", "rescaled") else f"{self.mock}-{self.cutoff:g}"


class Published(NamedTuple):
    """The paper's |offset| and σ(β) in its own words (section 5.2), and τ (Tables 2 to 4)."""

    offset: str = ""
    sd: str = ""
    tau: str = ""


# In the order of running, with the cheapest cutoff first.
PUBLISHED = {
    Case("A", "lagrangian", 0.15): Published("below 1%", "just over 1%", "210, 165, 175"),
    Case("A", "lagrangian", 0.15, "fixed"): Published(),
    Case("A", "lagrangian", 0.15, "sampled"): Published(sd="as marginalised"),
    Case("B", "eulerian", 0.15): Published("below 1% and 1σ", "", "186, 105, 800"),
    Case("B", "lagrangian", 0.15): Published("around 1%", "below Eulerian", "350, 272, 212"),
    Case("A", "lagrangian", 0.18): Published("below 1%", "0.71%", "683, 728, 609"),
    Case("A", "lagrangian", 0.2): Published("around 1.8%", "0.66%", "101, 132, 261"),
    Case("A", "lagrangian", 0.2, "rescaled"): Published(),
    Case("B", "eulerian", 0.18): Published("below 1% and 1σ", "", "590, 606, 522"),
    Case("B", "lagrangian", 0.18): Published("around 1%", "below Eulerian", "252, 771, 123"),
    Case("B", "eulerian", 0.2): Published("below 1% and 1σ", "", "735, 744, 710"),
    Case("B", "lagrangian", 0.2): Published("1.7%", "below Eulerian", "507, 728, 609"),
}
CASES = {case.name: case for case in PUBLISHED}
# Before and after reconstruction, over all cutoffs (section 6.2). Figure 8's caption has 1.4.
PUBLISHED_RATIOS = {"A": ("1.15 to 2", "at most 1.5"), "B": ("", "1.1 to 1.6")}


@dataclass(frozen=True)
class Setup:
    """Where the jobs lie, and how far they depart from the paper for a trial."""

    out: Path
    box: float = BOX
    wiggle_amplitude: float = 1.0
    chains: int = 2
    warmup: int | None = None

    def mock_path(self, case):
        return self.out / "mocks" / case.mock

    def mock_job(self, case):
        return self._job("mock", case.mock, MOCK_SEEDS[case.mock], mock=self._mock(case))

    def chains_job(self, case, ess):
        """Infer β from the mock's Gaussian-noise grid, with the paper's priors."""
        sampler = {"target_ess": ess, "chains": self.chains, "warmup": self.warmup}
        mock = self.mock_path(case)
        tables = {"sampler": sampler, "priors": {"rescale": case.variant == "rescaled"}}
        if case.variant == "sampled":  # With flat priors, as in section A.3.
            tables["sampler"]["marginalise_bias"] = False
            tables["priors"]["bias"] = "flat"
        if case.variant == "fixed":
            truth = {"grid": str(mock / GRIDS["initial"]), "beta": MOCKS[case.mock].beta}
            tables["initial_field"] = truth | {"redshift": 0.0, "fixed": True}
        data = {"grid": str(mock / GRIDS["grid"]), "quantity": "delta", "redshift": 0.0}
        return self._job(
            "field_level",
            case.name,
            _CHAIN_SEED,
            data=data | {"box": self.box},
            model={"cutoff": case.cutoff, "bias": case.basis, **self._wiggles()},
            **tables,
        )

    def fits_job(self, case):
        """Fit P(k) of the mock's Poisson catalogue, as in section 6.1."""
        return self._job(
            "compare",
            case.fits,
            MOCK_SEEDS[case.mock],
            field_level="none",
            mock=self._mock(case),
            model={"cutoff": case.cutoff, **self._wiggles()},
            reconstruction={"preset": "paper"},
            fit={"template": "mocks", "pairs": _LEVEL_PAIRS},
        )

    def _mock(self, case):
        return {"preset": case.mock, "box": self.box, "catalog": True, **self._wiggles()}

    def _wiggles(self):
        return {"wiggles": "damped_sine", "wiggle_amplitude": self.wiggle_amplitude}

    def _job(self, kind, name, seed, **tables):
        settings = {"kind": kind, "name": name, "seed": seed, "cosmology": _COSMOLOGY}
        return parse_job(settings | tables, Path)
