import numpy as np
import pytest

from bao_kernels import ForwardModel
from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.inference import FieldLevelPosterior, InitialField, Priors
from bao_kernels.mocks import make_mock
from validation.samplers import chain_draws, compare, mock_posterior, random_walks


def closed_form(posterior):
    """Sample the linear model with its field integrated out, and the derivative terms at 0."""
    modes = posterior.modes
    n = modes.wavenumbers()
    rings, ring, counts = np.unique(
        [(n**2).sum(axis=0), n[0] ** 2], axis=1, return_inverse=True, return_counts=True
    )
    k, mu2 = modes.fundamental * np.sqrt(rings[0]), rings[1] / rings[0]
    data_power = np.bincount(ring, np.abs(posterior.data) ** 2) * modes.volume
    outer, table_k = (k / posterior.model.cutoff) ** 2, np.linspace(0, 0.5, 2000)
    table, smooth = posterior.template.wiggles(table_k, 1.0), posterior.template.smooth(k)

    def log_density(x):
        parallel, perp, f, b1, at_zero, across, along = x.T[..., None]
        stretched = k * np.sqrt(parallel**2 * mu2 + perp**2 * (1 - mu2))
        signal = (b1 + f * mu2) ** 2 * smooth * (1 + np.interp(stretched, table_k, table))
        amplitude = at_zero * (1 - outer) + outer * (across * (1 - mu2) + along * mu2)
        total = signal + 4000 * amplitude**2
        prior = -((b1 - 0.01) ** 2) / (2 * 5**2) - np.log(np.abs(at_zero))
        inside = np.all(abs(x - [1, 1, 1, 2, 1.25, 1.25, 1.25]) < [0.2, 0.2, 1, 2, *[0.75] * 3], 1)
        likelihood = -np.sum(data_power / total + counts * np.log(total), axis=1)
        return np.where(inside, likelihood + prior[:, 0], -np.inf)

    parallel, perp, f, *_, along = random_walks(log_density, [0.9, 1, 0.7, 1.2, 1, 1, 1], 100, 900)
    named = {"beta_parallel": parallel, "beta_perp": perp, "f": f}
    return named | {"noise_power_parallel": 4000 * along**2}


def test_the_linear_model_gives_its_closed_form():
    absent = dict.fromkeys(["laplacian_delta", "velocity", "dispersion"], (0.0, 1e-3))
    priors = Priors(noise_power=(1000.0, 16000.0), coefficients=absent, rescale=False)
    model = ForwardModel(300.0, 0.25, "linear", line_of_sight="x")
    posterior = mock_posterior(model, {"delta": 1.2}, 4000.0, priors=priors)
    reference = closed_form(posterior)
    for row in compare(chain_draws(posterior, 400), reference, reference).values():
        assert abs(row["mean"]["z"]) < 3
        assert abs(row["sd"]["z"]) < 3


@pytest.mark.parametrize("bias_order", [2, 3])
def test_true_phases_give_every_parameter(bias_order, spectrum):
    model = ForwardModel(300.0, 0.15, line_of_sight="y", bias_order=bias_order)
    template, bias = DilatedWiggles(spectrum, 3.0), {"delta": 1.6, "sigma2": -0.2, "velocity": 8.0}
    mock = make_mock(
        model, template, beta=(0.9, 1.05), growth_rate=0.6, bias=bias, noise_power=300.0,
        noise_slopes=(0.0, 20.0), seed=0,
    )  # fmt: skip
    priors = Priors(sigma8=0.85)
    posterior = FieldLevelPosterior(model, model.modes.from_grid(mock.grid), template, priors)
    initial = InitialField(model.modes.from_grid(mock.initial), beta=(0.9, 1.05), fixed=True)
    draws = chain_draws(posterior, 60, 1, initial=initial)
    truth = {"beta_parallel": 0.9, "beta_perp": 1.05, "alpha_AP": 1.05 / 0.9, "f": 0.6}
    truth |= {"alpha_iso": (0.9 * 1.05**2) ** (-1 / 3), "sigma8": 0.85, "sigma_eps_mu": 20.0}
    for name, value in (truth | {f"b_{name}": b for name, b in bias.items()}).items():
        assert abs(draws[name].mean() - value) < 3.5 * draws[name].std() < 4 * abs(value), name
    assert draws["beta_parallel"].std() < 0.02
