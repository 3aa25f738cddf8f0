from functools import partial

import numpy as np
import pytest
from scipy.special import eval_legendre

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_kernels.measure import (
    Bins,
    Overdensity,
    Recipe,
    RedshiftSpace,
    StandardAnalysis,
    expected_damping,
    fit_damped_wiggles,
    fit_edges,
    large_scale_bias,
    power_spectrum,
    reconstruct,
)
from bao_kernels.measure.broad_band import MultipoleBand
from bao_kernels.mesh import Modes

BOX, BIAS, F, NOISE = 100.0, 1.6, 0.8, 500.0
DAMPING = 7.0, 4.0
KAISER = partial(RedshiftSpace("z", F).kaiser, bias=BIAS)


def cosines(modes, axis=2):
    return modes.wavenumbers()[axis] / np.sqrt(modes.squared_wavenumbers())


def field_with(modes, power, rng=None, noise=NOISE):
    """Return modes with exactly this power plus the noise, or with `rng` a Gaussian field."""
    amplitudes = np.sqrt((power + noise) / modes.volume)
    return Overdensity(modes, amplitudes * (modes.white_noise(rng) if rng else 1 + 0j), noise)


def periodic(offsets):
    return (offsets + BOX / 2) % BOX - BOX / 2


@pytest.mark.parametrize("axis", range(3))
def test_multipoles_match_a_direct_sum_over_tracers(base, axis):
    points, edges = base[:300], [0.03, 0.1, 0.2, 0.3]
    n = np.indices((9,) * 3).reshape(3, -1) - 4
    k = 2 * np.pi / BOX * n[:, n.any(axis=0)]
    size = np.linalg.norm(k, axis=0)
    power = BOX**3 * (np.abs(np.exp(-1j * points @ k).mean(axis=0)) ** 2 - 1 / len(points))
    expected = [
        np.histogram(size, edges, weights=(2 * n + 1) * eval_legendre(n, k[axis] / size) * power)[0]
        / np.histogram(size, edges)[0]
        for n in (0, 2, 4)
    ]
    field = Overdensity.from_catalogue(points, BOX, 32)
    measured = power_spectrum(field, edges=edges, line_of_sight="xyz"[axis])
    np.testing.assert_allclose(measured.multipoles, expected, atol=1e-4 * field.shot_noise)
    np.testing.assert_array_equal(measured.multipoles[0], power_spectrum(field, edges=edges).power)


def test_auto_and_cross_multipoles_follow_kaiser():
    modes, edges = Modes.sphere(1000, 0.2), [0.1, 0.2]
    tracers = field_with(modes, (BIAS + F * cosines(modes, 1) ** 2) ** 2, noise=0)
    auto, cross = (
        power_spectrum(tracers, other, edges=edges, line_of_sight="y").multipoles[:, 0]
        for other in (None, field_with(modes, np.ones(len(modes)), noise=0))
    )
    kaiser = BIAS**2 + 2 * BIAS * F / 3 + F**2 / 5, 4 * BIAS * F / 3 + 4 * F**2 / 7, 8 * F**2 / 35
    np.testing.assert_allclose(auto, kaiser, atol=0.02)
    np.testing.assert_allclose(cross, [BIAS + F / 3, 2 * F / 3, 0], atol=0.01)


def test_aliased_shot_noise_leaves_no_hexadecapole(rng):
    points = rng.uniform(0, BOX, (20_000, 3))
    field = Overdensity.from_catalogue(points, BOX, 64, window="tsc", interlace=False)
    measured = power_spectrum(field, edges=[1.6, 2.0], line_of_sight="z")
    error = 3 * measured.shot_noise * np.sqrt(2 / measured.n_modes)
    assert abs(measured.multipoles[2]) < 3 * error


@pytest.mark.parametrize(("axis", "convention"), [(0, "recsym"), (1, "reciso"), (2, "recsym")])
def test_shifts_match_a_direct_sum(base, axis, convention):
    points = base[:400]
    n = np.indices((11,) * 3).reshape(3, -1) - 5
    k = 2 * np.pi / BOX * n[:, n.any(axis=0)]
    waves, k2 = np.exp(1j * points @ k), np.sum(k**2, axis=0)
    delta = waves.conj().mean(axis=0) * np.exp(-k2 * 15**2 / 2) / (BIAS + F * k[axis] ** 2 / k2)
    psi = (waves @ (1j * k / k2 * delta).T).real
    full, tolerance = psi * (1 + F * np.eye(3)[axis]), 3e-3 * psi.std()
    space = RedshiftSpace("xyz"[axis], F, convention)
    result = reconstruct(points, BOX, BIAS, Recipe(15.0, 32), redshift_space=space)
    np.testing.assert_allclose(result.shifts, full, atol=tolerance)
    np.testing.assert_allclose(periodic(points - result.positions), full, atol=tolerance)
    randoms = full if convention == "recsym" else psi
    np.testing.assert_allclose(periodic(points - result.shift(points)), randoms, atol=tolerance)


@pytest.mark.parametrize("convention", ["recsym", "reciso"])
def test_a_linear_wave_keeps_its_kaiser_factor_or_loses_it(convention):
    points = (np.indices((32,) * 3).reshape(3, -1).T + 0.25) * BOX / 32
    k = 2 * np.pi / BOX * np.array([1, 0, 1])
    weights, recipe = 1 + 1e-2 * np.cos(points @ k), Recipe(8.0, 32)
    space = RedshiftSpace("z", F, convention)
    result = reconstruct(points, BOX, BIAS, recipe, weights, redshift_space=space)
    before, after = (np.abs(field.packed).max() for field in (result.before(), result.after()))
    left = 1 - np.exp(-(k @ k) * 8**2 / 2) if convention == "reciso" else 1
    assert after / before == pytest.approx((BIAS + F * left / 2) / (BIAS + F / 2), rel=2e-3)
    predicted = space.kaiser(np.linalg.norm(k), 0.5, BIAS, 8.0) / space.kaiser(0, 0.5, BIAS)
    assert (after / before) ** 2 == pytest.approx(predicted, rel=4e-3)


def test_the_bias_allows_for_the_kaiser_factor(spectrum):
    modes = Modes.sphere(1000, 0.1)
    field = field_with(modes, (BIAS + F * cosines(modes) ** 2) ** 2 * spectrum(modes.k))
    assert large_scale_bias(field, spectrum, F) == pytest.approx(BIAS, rel=1e-3)
    with pytest.raises(InputError, match="Velocities"):
        large_scale_bias(field_with(modes, 0.1 * spectrum(modes.k)), spectrum, F)


def test_velocities_add_damping_along_the_line_of_sight(spectrum):
    def damping(f, shot_noise, after):
        analysis = StandardAnalysis(BOX, BIAS, Recipe(), np.zeros(0), RedshiftSpace("z", f))
        return np.array(analysis.damping(spectrum, shot_noise, after=after))

    stretch, noisy = np.array([1 + F, 1]), expected_damping(spectrum, 15, 5000 / BIAS**2)
    np.testing.assert_allclose(damping(F, 5000, False), stretch * expected_damping(spectrum))
    np.testing.assert_allclose(damping(F, 0, True), stretch * expected_damping(spectrum, 15))
    np.testing.assert_allclose(damping(0, 5000, True), noisy)
    parallel, perp = damping(F, 5000, True) / stretch
    assert expected_damping(spectrum, 15) < parallel < perp < noisy


@pytest.mark.parametrize(("box", "width"), [(300, 0.005), (900, 0.02)])
def test_the_quadrature_averages_over_the_actual_modes(box, width):
    def function(k, mu2):
        return np.sin(105 * k * np.sqrt(1.2 * mu2 + 0.8 * (1 - mu2)))

    modes, bins = Modes.sphere(box, 0.2), Bins(box, fit_edges(0.2, 0, width))
    k, mu2, weights = bins.quadrature()
    index, actual = np.searchsorted(bins.k_hi, modes.k), cosines(modes) ** 2
    for j in range(5):
        expected = np.bincount(index, actual**j * function(modes.k, actual)) / np.bincount(index)
        np.testing.assert_allclose((weights[:, j] * function(k, mu2)).sum(1), expected, atol=2e-3)


@pytest.fixture(scope="module")
def template(spectrum):
    return DilatedWiggles(spectrum, 5.0)


def model_power(modes, template, parallel, perp, wiggles=1.0):
    """Kaiser's formula with fingers of God and damped wiggles, mode by mode."""
    k, mu2 = modes.k, cosines(modes) ** 2
    dilated = k * np.sqrt(parallel**2 * mu2 + perp**2 * (1 - mu2))
    envelope = np.exp(-(k**2) * (DAMPING[0] ** 2 * mu2 + DAMPING[1] ** 2 * (1 - mu2)) / 2)
    smooth = (BIAS + F * mu2) ** 2 * template.smooth(k) / (1 + 8 * k**2 * mu2)
    return smooth * (1 + wiggles * template.wiggles(dilated, 1.0) * envelope)


def multipoles(modes, power, rng=None):
    return power_spectrum(field_with(modes, power, rng), edges=fit_edges(0.15), line_of_sight="z")


def fit(measured, template, **settings):
    settings = {"damping": DAMPING, "damping_sd": 0, "anisotropy": KAISER} | settings
    return fit_damped_wiggles(measured, template, **settings)


@pytest.mark.parametrize(("box", "hexadecapole"), [(400, True), (1500, True), (1500, False)])
def test_the_fit_recovers_both_scales(template, box, hexadecapole):
    modes = Modes.sphere(box, 0.15)
    measured = multipoles(modes, model_power(modes, template, 1.06, 0.97))
    result = fit(measured, template, damping_sd=2.0, hexadecapole=hexadecapole)
    truth = {"beta_parallel": 1.06, "beta_perp": 0.97, "alpha_parallel": 1 / 1.06}
    truth |= {"alpha_iso": (1.06 * 0.97**2) ** (-1 / 3), "alpha_AP": 0.97 / 1.06}
    for name, value in truth.items():
        mean, sd = result.estimate(name)
        assert result.best(name) == pytest.approx(value, abs=0.001 + 0.05 * sd)
        grid, density = result.marginal(name)
        assert np.average(grid, weights=density) == pytest.approx(mean, abs=0.02 * sd)
    assert result.chi2 < 0.1
    assert result.verdict == "constrained"


def test_the_errors_are_those_of_the_fisher_matrix(template):
    modes, step = Modes.sphere(1500, 0.15), 1e-4
    total = model_power(modes, template, 1, 1) + NOISE
    slopes = [
        (model_power(modes, template, *(1 + step * unit)) + NOISE - total) / step
        for unit in np.eye(2)
    ]
    k, mu2 = modes.k, cosines(modes) ** 2
    radial = [k**0, k, k**2, 1 / template.smooth(k)]
    slopes += [(total - NOISE) * each * mu2**j for each in radial for j in range(3)]
    bins, fisher = np.digitize(k, fit_edges(0.15)), 0
    for index in range(1, bins.max() + 1):
        moments = mu2[bins == index] ** np.arange(3)[:, None]
        scatter = moments * total[bins == index]
        response = moments @ np.array(slopes)[:, bins == index].T
        fisher += response.T @ np.linalg.solve(scatter @ scatter.T, response)
    covariance = np.linalg.inv(fisher)[:2, :2]
    sd = np.sqrt(np.diag(covariance))

    result = fit(multipoles(modes, total - NOISE), template)
    found = [result.estimate(name)[1] for name in ("beta_parallel", "beta_perp")]
    np.testing.assert_allclose(found, sd, rtol=0.02)
    assert result.correlation() == pytest.approx(covariance[0, 1] / sd.prod(), abs=0.01)


def test_the_covariance_is_that_of_the_boxs_modes(template):
    modes = Modes.sphere(400, 0.15)
    power = KAISER(modes.k, cosines(modes) ** 2) * template.smooth(modes.k)
    measured = multipoles(modes, power)
    band = MultipoleBand(measured, template, 3, 3, KAISER)
    band.adopt(band.fit(band.smooth_design)[0], 0.0)
    weights = np.array([(2 * n + 1) * eval_legendre(n, cosines(modes)) for n in (0, 2, 4)])
    rank = 0
    for index, covariance in enumerate(band.covariance):
        inside = (measured.k_lo[index] <= modes.k) & (modes.k < measured.k_hi[index])
        terms = (weights * (power + NOISE))[:, inside] / inside.sum()
        np.testing.assert_allclose(covariance, terms @ terms.T, atol=2e-3 * covariance.max())
        rank += np.linalg.matrix_rank(terms)
    assert band.rank == rank < 3 * len(measured.bins)


def test_errors_match_the_scatter_of_gaussian_fields(template, rng):
    modes, count = Modes.sphere(600, 0.15), 60
    power = model_power(modes, template, 1.03, 0.98)
    fits = [fit(multipoles(modes, power, rng), template, bounds=(0.9, 1.15)) for _ in range(count)]
    for name, truth in ("beta_parallel", 1.03), ("beta_perp", 0.98), ("alpha_AP", 0.98 / 1.03):
        mean, sd = np.transpose([each.estimate(name) for each in fits])
        pulls = (mean - truth) / sd
        assert abs(pulls.mean()) < 3 / np.sqrt(count)
        assert abs(pulls.std(ddof=1) - 1) < 3 / np.sqrt(2 * count)
    chi2 = np.mean([each.chi2 for each in fits])
    assert chi2 == pytest.approx(fits[0].degrees_of_freedom, rel=0.1)


@pytest.mark.parametrize(
    ("truth", "why"),
    [((1, 1, 0), "not detected"), ((1.2, 1), "β∥ reaches"), ((1, 0.8), "β⊥ reaches")],
)
def test_the_fit_says_unconstrained(template, rng, truth, why):
    modes = Modes.sphere(1000, 0.15)
    result = fit(multipoles(modes, model_power(modes, template, *truth), rng), template)
    assert result.verdict == "unconstrained"
    assert why in result.why_unconstrained


def test_pure_shot_noise_is_unconstrained(template, rng):
    modes = Modes.sphere(400, 0.15)
    for _ in range(5):
        assert fit(multipoles(modes, np.zeros(len(modes)), rng), template).verdict != "constrained"


def test_bad_settings_are_refused(template):
    modes = Modes.sphere(400, 0.15)
    with pytest.raises(InputError, match="Σ∥, Σ⊥"):
        fit(multipoles(modes, np.ones(len(modes))), template, damping=5.0)
    for settings in ("w", F), ("xy", F), ("z", -1), ("z", F, "both"):
        with pytest.raises(InputError):
            RedshiftSpace(*settings)


@pytest.mark.parametrize("convention", ["recsym", "reciso"])
def test_reconstruction_agrees_with_baorecon(base, convention):
    peer = pytest.importorskip("baorecon")
    randoms = np.indices((32,) * 3).reshape(3, -1).T * BOX / 32
    theirs = peer.BAOReconstructor(
        base, randoms, nmesh=32, boxsize=BOX, boxcentre=np.full(3, BOX / 2), padding=0, pbc=True,
        los="y", R_sm=15, f=F, bias=BIAS, rectype=convention.replace("rec", "rec-"),
        solver_type="ifft", solver_args={"n_iterations": 10},
    ).run_reconstruction()  # fmt: skip
    space = RedshiftSpace("y", F, convention)
    ours = reconstruct(base, BOX, BIAS, Recipe(15.0, 32), redshift_space=space)
    for start, mine, other in zip(
        (base, randoms), (ours.positions, ours.shift(randoms)), theirs, strict=True
    ):
        # The peer leaves in its two CIC windows.
        assert periodic(mine - other).std() < 0.02 * periodic(mine - start).std()
