"""The job that fits cosmology and one-loop galaxy bias to measured power spectra."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bao_service.specs.base import EXTENDABLE, InputFile, JobSpec, Section
from bao_service.specs.data import Column

MAX_K = 0.5  # h/Mpc

Redshift = Annotated[float, Field(ge=0, le=10)]
Wavenumber = Annotated[float, Field(ge=0.02, le=MAX_K)]
_Several = Annotated[list[Wavenumber], Field(min_length=1, max_length=50)]
Wavenumbers = Annotated[
    _Several,
    BeforeValidator(
        lambda given: given if isinstance(given, list) else [given],
        json_schema_input_type=Wavenumber | _Several,
    ),
]


def _ordered(bounds: list[float]) -> list[float]:
    if not -1e6 <= bounds[0] < bounds[1] <= 1e6:
        raise ValueError("must be [low, high] with low < high, within ±1e6")
    return bounds


Bounds = Annotated[list[float], Field(min_length=2, max_length=2), AfterValidator(_ordered)]


class Table(Section):
    """A measured spectrum: text with k in h/Mpc and power in (Mpc/h)³."""

    file: InputFile
    """The table. Rows that repeat the same k are taken as separate realisations."""
    columns: list[Column] | None = Field(default=None, min_length=2, max_length=3)
    """The names, or numbers from 0, of the columns of k, P and perhaps its error."""
    realisations: bool = False
    """The first column is k, and each further one is the P of one box."""

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if self.realisations:
            self.refuse_unused(("columns",), "has no effect beside 'realisations'")
        return self


class AutoTable(Table):
    """A measured auto-spectrum."""

    number_density: float | None = Field(default=None, ge=1e-8, le=1e6)
    """n̄ in (h/Mpc)³, unless the table has a shot_noise column. Optional for matter."""
    shot_noise_removed: bool = True
    """Whether 1/n̄ has been subtracted from P."""


class Binned(Section):
    """A periodic box, and the bins of its spectra."""

    box: float = Field(ge=100, le=20_000)
    """The side L of the periodic cube, in Mpc/h."""
    redshift: Redshift
    """The redshift of the spectra."""
    first_edge: float | None = Field(default=None, ge=0, le=MAX_K)
    """Where the first bin starts, in h/Mpc, if the table does not reveal it."""
    bin_width: float | None = Field(default=None, ge=1e-5, le=0.1)
    """The width of the bins in h/Mpc, beside `first_edge`."""

    @model_validator(mode="after")
    def _whole_binning(self) -> Self:
        if (self.first_edge is None) != (self.bin_width is None):
            raise ValueError("give both 'first_edge' and 'bin_width', or neither")
        return self


class Spectra(Binned):
    """The real-space spectra to fit: gg, gg with gm, or mm alone."""

    gg: AutoTable | None = None
    """The galaxies' auto-spectrum."""
    gm: Table | None = None
    """The cross-spectrum of galaxies and matter, in the same bins."""
    mm: AutoTable | None = None
    """The matter spectrum. Beside gg and gm, it serves only their Gaussian covariance."""
    covariance: InputFile | None = None
    """A matrix over the rows of gg and then gm, as text or npy, in place of columns of errors."""
    boxes: int = Field(default=1, ge=1, le=10**6)
    """The table is the mean of this many boxes."""
    errors_of: Literal["mean", "box"] = "mean"
    """Whether its errors or covariance are those of that mean, or of one box."""

    @property
    def fitted(self) -> Literal["gg", "gg+gm", "mm"]:
        """Which spectra enter the likelihood."""
        return "gg+gm" if self.gm else "gg" if self.gg else "mm"

    @model_validator(mode="after")
    def _known_combination(self) -> Self:
        if not (self.gg or (self.mm and not self.gm)):
            raise ValueError("give [data.gg], or [data.gg] and [data.gm], or [data.mm] alone")
        if self.boxes == 1:
            self.refuse_unused(("errors_of",), "needs 'boxes'")
        if self.fitted == "gg":
            self.refuse_unused(("mm",), "has no effect beside 'gg' without 'gm'")
        return self


class Errors(Section):
    """The covariance of the fit, which by default is that of one box."""

    effective_volume: float | None = Field(default=None, ge=1e-3, le=1e4)
    """Rescale it to this effective volume, in (Gpc/h)³. The paper uses 6."""
    cross_term: Literal["larger", "gaussian_correlation"] = "larger"
    """Cov(P_gg, P_gm): the larger of the measured and Gaussian, or the Gaussian correlation."""
    ddof: int = Field(default=1, ge=0, le=1)
    """The scatter of N realisations is divided by N - ddof."""


class Fiducial(Section):
    """Flat ΛCDM with massless neutrinos. It fixes ω_b and n_s, and is the truth of the metrics."""

    Omega_m: float = Field(gt=0.05, le=1)
    """The matter density today."""
    Omega_b: float = Field(gt=0.005, le=0.3)
    """The baryon density today."""
    h: float = Field(ge=0.4, le=1.2)
    """The Hubble constant over 100 km/s/Mpc."""
    n_s: float = Field(ge=0.5, le=1.5)
    """The primordial spectral index."""
    sigma8: float | None = Field(default=None, ge=0.1, le=2)
    """The amplitude at redshift 0."""
    As_1e9: float | None = Field(default=None, ge=0.1, le=10)
    """10⁹ A_s at 0.05/Mpc, in place of `sigma8`."""
    linear_ratio: InputFile | None = None
    """A table of k in 1/Mpc, without h, and a factor by which to multiply CAMB's spectrum."""

    @property
    def omega_b(self) -> float:
        return self.Omega_b * self.h**2

    @property
    def omega_c(self) -> float:
        return (self.Omega_m - self.Omega_b) * self.h**2

    @model_validator(mode="after")
    def _one_amplitude(self) -> Self:
        if (self.sigma8 is None) == (self.As_1e9 is None):
            raise ValueError("give either 'sigma8' or 'As_1e9'")
        return self


class Eft(Section):
    """How the EFT matter model damps the wiggles."""

    bao_scale: float = Field(default=110.0, ge=50, le=200)
    """The separation ℓ at which displacements are compared, in Mpc/h."""
    k_split: float = Field(default=0.2, ge=0.01, le=1)
    """Displacements up to this wavenumber, in h/Mpc, damp the wiggles."""
    smoothing: float = Field(default=0.25, ge=0.05, le=1)
    """The width in log10 k of the Gaussian that removes the wiggles."""
    bias_loops: bool = True
    """Whether the bias loops also run over the damped spectrum."""


class Template(Binned):
    """A simulation's matter spectrum, for the response method."""

    mm: AutoTable
    """Its measured spectrum."""
    linear_power: InputFile
    """Its linear spectrum at the same redshift, as CAMB or CLASS writes it."""
    perturbative_below: float = Field(default=0.04, ge=0, le=MAX_K)
    """Use gRPT in place of the noisy template below this k, and blend up to twice it."""


class OneLoopModel(Section):
    """The range of the fit, and the models of bias and matter."""

    k_max: Wavenumbers
    """Fit the bins whose k is at most this, in h/Mpc. A list makes a scan."""
    k_min: float = Field(default=0.0, ge=0, le=MAX_K)
    """Leave out the bins whose k is below this."""
    bias: Literal["STD", "k2N", "HD"] = "STD"
    """The standard model, or with scale-dependent noise, or with higher derivatives."""
    matter: Literal["grpt", "eft", "response"] = "grpt"
    """The model of the nonlinear matter spectrum. "response" needs [template]."""
    gamma2: Literal["excursion_set", "coevolution", "free"] = "excursion_set"
    """The relation that gives γ2 from b1."""
    gamma21: Literal["free", "coevolution"] = "free"
    """The relation that gives γ21 from b1 and γ2."""
    gamma2_lagrangian: float = Field(default=0.0, ge=-100, le=100)
    """Coevolution: the Lagrangian γ2."""
    gamma21_lagrangian: float = Field(default=0.0, ge=-100, le=100)
    """Coevolution: the Lagrangian γ21."""
    k_hd: float = Field(default=0.4, ge=0.01, le=10)
    """The unit of k, in h/Mpc, in the terms with k²."""
    sigma8_at: Literal["sample", "today"] = "sample"
    """The redshift of the σ8 that scales the bias parameters."""
    free_amplitude: bool | None = None
    """Sample A_s. By default, unless P_gg is fitted alone."""
    interpolate: bool = True
    """If false, call CAMB and compute the loops at every step, which is far slower."""
    check_draws: int = Field(default=8, ge=0, le=1000)
    """Compare the interpolation with direct calls at this many draws."""
    eft: Eft = Eft()
    """The settings of the EFT matter model."""

    @property
    def scan(self) -> list[float]:
        """Every k_max, in rising order."""
        return sorted(set(self.k_max))

    @model_validator(mode="after")
    def _all_have_effect(self) -> Self:
        if self.k_min >= self.scan[0]:
            raise ValueError("'k_min' must be below every 'k_max'")
        if self.matter != "eft":
            self.refuse_unused(("eft",), 'needs matter = "eft"')
        for name in ("gamma2", "gamma21"):
            if getattr(self, name) != "coevolution":
                self.refuse_unused((f"{name}_lagrangian",), f'needs {name} = "coevolution"')
        if not self.interpolate:
            self.refuse_unused(("check_draws",), "has no effect without interpolation")
        return self


class FlatPriors(Section):
    """The bounds of each flat prior. The defaults are not the paper's."""

    h: Bounds = Field(default=[0.5, 1.0])
    """Within 0.4 to 1.2."""
    omega_c: Bounds = Field(default=[0.05, 0.2])
    """Ω_c h², within 0.03 to 0.3."""
    As_1e9: Bounds = Field(default=[1.0, 4.0])
    """10⁹ A_s, within 0.5 to 6."""
    b1_sigma8: Bounds = Field(default=[0.25, 4.0])
    """b1 σ8."""
    b2_sigma8_2: Bounds = Field(default=[-5.0, 5.0])
    """b2 σ8²."""
    gamma2_sigma8_2: Bounds = Field(default=[-5.0, 5.0])
    """γ2 σ8²."""
    gamma21_sigma8_3: Bounds = Field(default=[-5.0, 5.0])
    """γ21 σ8³."""
    N0: Bounds = Field(default=[-2.0, 2.0])
    """The constant noise beyond Poisson's, in units of 1/n̄."""
    N2: Bounds = Field(default=[-10.0, 10.0])
    """The noise in P_gg, in units of (k / k_hd)² / n̄."""
    N2_cross: Bounds = Field(default=[-10.0, 10.0])
    """The same in P_gm."""
    beta_P: Bounds = Field(default=[-10.0, 10.0])
    """P_gg has -2 β_P (k / k_hd)² P."""
    beta_P_cross: Bounds = Field(default=[-10.0, 10.0])
    """P_gm has -β_P× (k / k_hd)² P."""
    cs2: Bounds = Field(default=[-10.0, 10.0])
    """EFT: P_mm has -2 cs2 (k / k_hd)² P."""

    @model_validator(mode="after")
    def _can_be_interpolated(self) -> Self:
        for name, low, high in (("h", 0.4, 1.2), ("omega_c", 0.03, 0.3), ("As_1e9", 0.5, 6)):
            if getattr(self, name)[0] < low or getattr(self, name)[1] > high:
                raise ValueError(f"'{name}' must lie within {low} to {high}")
        return self


class Metropolis(Section):
    """How to sample, and when to stop."""

    chains: int = Field(default=8, ge=2, le=256)
    """Independent chains."""
    target_ess: float = Field(default=1000, gt=0, le=1e6, json_schema_extra=EXTENDABLE)
    """Stop once every parameter has this bulk effective sample size, and a low enough R-hat."""
    max_r_hat: float = Field(default=1.05, gt=1, le=2)
    """The Gelman-Rubin limit. The paper uses 1.1."""
    max_draws: int = Field(default=10_000, ge=4, le=10**6, json_schema_extra=EXTENDABLE)
    """Otherwise stop at this many draws per chain, after warm-up."""
    steps_per_draw: int = Field(default=40, ge=1, le=10**4)
    """Proposals for each stored draw."""
    pilot_rounds: int = Field(default=2, ge=0, le=100)
    """Rounds that each replace the proposal's covariance by their own."""
    pilot_draws: int = Field(default=100, ge=10, le=10**5)
    """Draws per chain in each pilot round."""


class Metrics(Section):
    """The performance metrics."""

    parameters: list[Literal["h", "omega_c", "As_1e9"]] | None = Field(default=None, min_length=1)
    """Those of the figures of bias and merit. By default, all free cosmological ones."""
    threshold: float = Field(default=1.5, gt=0)
    """The model breaks down where FoB / FoB_68 + Δ / Δ_95 first exceeds this."""


class OneLoopFitSpec(JobSpec):
    """Sample h, ω_c and perhaps A_s together with the galaxy bias, given measured spectra."""

    kind: Literal["one_loop_fit"] = "one_loop_fit"
    """What the job computes."""
    data: Spectra
    """The spectra."""
    errors: Errors = Errors()
    """Their covariance."""
    cosmology: Fiducial
    """The fiducial cosmology."""
    model: OneLoopModel
    """The model."""
    template: Template | None = None
    """The template of the response method."""
    priors: FlatPriors = FlatPriors()
    """The priors."""
    sampler: Metropolis = Metropolis()
    """The sampler."""
    metrics: Metrics = Metrics()
    """How the fit is judged."""

    @property
    def free_cosmology(self) -> tuple[str, ...]:
        """The names of the sampled cosmological parameters."""
        free = self.model.free_amplitude
        if free is None:
            free = self.data.fitted != "gg"
        return ("h", "omega_c", "As_1e9") if free else ("h", "omega_c")

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if (self.model.matter == "response") != (self.template is not None):
            raise ValueError('[template] and model.matter = "response" need each other')
        if self.data.fitted == "mm":
            unused = ("bias", "gamma2", "gamma21", "sigma8_at")
            self.model.refuse_unused(unused, "has no effect on a matter spectrum")
        if self.data.fitted != "gg+gm":
            self.errors.refuse_unused(("cross_term",), "needs [data.gm]")
        if not set(self.metrics.parameters or ()) <= set(self.free_cosmology):
            raise ValueError("metrics.parameters has As_1e9, which needs model.free_amplitude")
        for name in ("h", "omega_c"):
            low, high = getattr(self.priors, name)
            if not low < (value := getattr(self.cosmology, name)) < high:
                raise ValueError(f"[cosmology] has {name} = {value:.4g}, outside priors.{name}")
        if self.priors.omega_c[1] + self.cosmology.omega_b > self.priors.h[0] ** 2:
            raise ValueError("the priors allow Omega_m > 1; narrow priors.h or priors.omega_c")
        return self
