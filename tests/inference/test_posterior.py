import numpy as np
import pytest
from scipy import stats

from bao_kernels import ForwardModel
from bao_kernels.errors import InputError
from bao_kernels.inference import FieldLevelPosterior, Priors
from bao_kernels.inference.checks import looks_counted
from bao_kernels.inference.coordinates import Coordinates
from bao_kernels.inference.likelihood import EFTLikelihood
from bao_kernels.inference.start import starting_point
from bao_kernels.inference.tuning import joint_geometry, measure_precision
from bao_kernels.mesh import Modes
from validation.samplers import mock_posterior


def test_integrating_the_bias_out_gives_a_dense_gaussian(rng):
    shell, mean, sd = rng.integers(3, size=12), np.array([0.5, -1.0]), np.array([2.0, 0.3])
    likelihood, offsets = EFTLikelihood(np.bincount(shell), mean, sd**-2), []
    for _ in range(3):
        fields, variance = rng.standard_normal((3, 12, 2)), rng.uniform(0.5, 2, 3)
        gram = np.einsum("ams,bms,mk->kab", fields, fields, np.eye(3)[shell])
        operators, data = fields[:2].reshape(2, -1), fields[2].ravel()
        covariance = np.diag(np.repeat(variance[shell] / 2, 2)) + operators.T * sd**2 @ operators
        dense = stats.multivariate_normal(mean @ operators, covariance).logpdf(data)
        offsets.append(dense - likelihood(gram, variance, None).log_density)
    assert np.ptp(offsets) < 1e-10


@pytest.mark.parametrize(
    "settings",
    [{}, {"bias": "eulerian"}, {"line_of_sight": "y"}, {"line_of_sight": "z", "bias_order": 3}],
)
@pytest.mark.parametrize("marginalise_bias", [True, False])
@pytest.mark.parametrize(
    "priors", [Priors(rescale=False), Priors(shot_noise=3000.0, bias="flat", free_wiggles=True)]
)
def test_the_samplers_gradient_matches_finite_differences(settings, marginalise_bias, priors, rng):
    model = ForwardModel(200.0, 0.2, precision="double", **settings)
    posterior = mock_posterior(
        model, {"delta": 1.5}, 2000.0, priors=priors, marginalise_bias=marginalise_bias
    )
    point, other = (starting_point(posterior, rng, None) for _ in range(2))
    precision = measure_precision(posterior, point, rng)
    target = Coordinates(posterior, joint_geometry(posterior, point, other.delta, precision))
    position = target.position(point)
    np.testing.assert_allclose(target(position).extra.point.delta, point.delta, atol=1e-12)

    count, step = len(point.parameters), 1e-6
    position += 0.3 * rng.standard_normal(position.shape)
    gradient = target(position).gradient
    for tangent in rng.standard_normal(position.shape), *np.eye(len(position))[-count:]:
        above, below = (target(position + sign * step * tangent) for sign in (1, -1))
        slope = (above.log_density - below.log_density) / (2 * step)
        assert gradient @ tangent == pytest.approx(slope, rel=1e-5, abs=1e-4)


def test_the_precision_of_a_linear_model_is_one_plus_signal_over_noise(rng):
    posterior = mock_posterior(ForwardModel(800.0, 0.2, "linear"), {"delta": 1.5}, 2000.0)
    point, k = starting_point(posterior, rng, None), posterior.modes.shell_k
    b1, b2 = posterior.fit_bias(point).mean
    signal = (b1 - b2 * k**2) ** 2 * posterior.linear_variance(point.parameters)
    expected = 1 + signal / posterior.noise_variance(point.parameters)
    measured = measure_precision(posterior, point, rng)
    np.testing.assert_allclose(measured[k > 0.1], expected[k > 0.1], rtol=0.1)


def test_ngp_is_refused():
    with pytest.raises(InputError, match="no gradient"):
        mock_posterior(ForwardModel(200.0, 0.2, assignment="ngp"), {"delta": 1.0}, 100.0)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_empty_or_broken_data_are_refused(value):
    model = ForwardModel(200.0, 0.2)
    with pytest.raises(InputError, match="finite"):
        FieldLevelPosterior(model, np.full(len(model.modes), value), template=None)


def test_a_shot_noise_far_above_the_datas_power_is_refused():
    with pytest.raises(InputError, match="shot_noise"):
        mock_posterior(ForwardModel(200.0, 0.2), {"delta": 1}, 100.0, priors=Priors(shot_noise=2e6))


def test_counts_look_counted_and_a_smooth_field_with_the_same_range_does_not(rng):
    counts = rng.poisson(2.0, (16, 16, 16))
    assert looks_counted(counts / counts.mean() - 1)
    modes = Modes(1.0, 12)
    skewed = modes.to_grid(modes.white_noise(rng), 24) ** 2
    smooth = 0.95 * (skewed / skewed.mean() - 1)
    assert -1 < smooth.min() < -0.9 < 2 < smooth.max()
    assert not looks_counted(smooth)
