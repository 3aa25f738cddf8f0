import runpy

import numpy as np
import pytest
from scipy.special import jv

from bao_kernels import ForwardModel
from bao_kernels.errors import InputError
from bao_kernels.forward.lpt import LPT
from bao_kernels.mesh import Modes
from bao_kernels.native.fft import plane_nodes
from bao_kernels.native.workspace import Workspace


@pytest.mark.parametrize("bias", ["lagrangian", "eulerian"])
@pytest.mark.parametrize(
    ("oversampling", "matter_error", "other_error"), [(3.0, 3e-4, 3e-4), (1.5, 0.01, 0.06)]
)
def test_operators_match_the_exact_model(
    bias, oversampling, matter_error, other_error, draw_linear, test_data
):
    exact_operators = runpy.run_path(test_data.parent / "reference" / "exact_model.py")["operators"]
    model = ForwardModel(500.0, 0.15, bias, oversampling)
    delta = model.modes.to_grid(draw_linear(model.modes), 32)
    fields, exact = model.operators(delta), exact_operators(delta, 500.0, 0.15, bias)
    assert fields.keys() == exact.keys()
    for name, field in fields.items():
        allowed = matter_error if name == "delta" else other_error
        assert np.std(field - exact[name]) < allowed * np.std(exact[name]), name


@pytest.mark.parametrize("amplitude", [1e-3, 0.3])
def test_small_displacements_are_deposited_as_well_as_large_ones(amplitude, draw_linear):
    default, exact = (
        ForwardModel(300.0, 0.15, precision="double", tolerance=t) for t in (None, 1e-8)
    )
    delta = amplitude * draw_linear(default.modes)
    assert np.std(default(delta)[0][0] - exact(delta)[0][0]) < 0.006 * np.std(delta)


def test_a_plane_wave_steepens_into_bessel_harmonics():
    model, amplitude = ForwardModel(100.0, 0.3, oversampling=3, tolerance=1e-5), 0.4
    angle = 2 * np.pi * np.arange(12) / 12
    fields = model.operators(np.broadcast_to(amplitude * np.cos(angle)[:, None], (12, 12, 12)))
    expected = sum(2 * jv(n, n * amplitude) * np.cos(n * angle) for n in range(1, 5))
    np.testing.assert_allclose(fields["delta"][3, :, 5], expected, atol=2e-5)
    np.testing.assert_allclose(fields["sigma2"], fields["tr_mm"], atol=1e-6)


def test_crossed_waves_get_the_second_order_displacement():
    modes = Modes(1.0, 4)
    x, y, _ = np.indices((16, 16, 16)) / 16
    delta = modes.from_grid(0.3 * np.cos(2 * np.pi * x) + 0.2 * np.cos(2 * np.pi * y))
    x, y = (axis[:, *plane_nodes(16)].ravel() for axis in (x, y))
    a, b = 2 * np.pi * x, 2 * np.pi * y
    particles, _ = LPT(modes, 16, 2, Workspace("double"))(delta)
    expected = -(0.3 * np.sin(a) + 3 / 14 * 0.3 * 0.2 * np.sin(a) * np.cos(b)) / (2 * np.pi)
    np.testing.assert_allclose(particles.positions[0] - x, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("bias", "line_of_sight"),
    [
        ("lagrangian", None),
        ("lagrangian", "x"),
        ("eulerian", None),
        ("linear", None),
        ("linear", "z"),
    ],
)
@pytest.mark.parametrize("lpt_order", [1, 2, 3])
@pytest.mark.parametrize("bias_order", [2, 3])
def test_pullback(bias, line_of_sight, lpt_order, bias_order, draw_linear, check_pullback):
    settings = {"lpt_order": lpt_order, "bias_order": bias_order, "line_of_sight": line_of_sight}
    model = ForwardModel(200.0, 0.2, bias, precision="double", **settings)
    delta, f = draw_linear(model.modes), 0.7 if line_of_sight else None

    def by_field(delta):
        operators, pullback = model(delta, f)
        return operators, lambda cot: pullback(cot).delta

    def by_growth_rate(f):
        operators, pullback = model(delta, f[0])
        return np.ravel(operators), lambda cot: pullback(cot.reshape(-1, len(delta))).growth_rate

    check_pullback(by_field, delta, step=1e-7)
    if line_of_sight:
        check_pullback(by_growth_rate, np.array([f]))


def test_single_precision_has_the_same_pullback(draw_linear):
    single, double = (ForwardModel(300.0, 0.2, precision=p) for p in ("single", "double"))
    delta = draw_linear(single.modes)
    cot = np.array([draw_linear(single.modes) for _ in range(4)])
    expected = double(delta)[1](cot).delta
    assert np.linalg.norm(single(delta)[1](cot).delta - expected) < 1e-4 * np.linalg.norm(expected)


def test_spline_assignments_converge_with_their_order(draw_linear):
    exact = ForwardModel(300.0, 0.15, tolerance=1e-5)
    delta = draw_linear(exact.modes)
    errors = [
        np.std(ForwardModel(300.0, 0.15, assignment=name)(delta)[0][0] - exact(delta)[0][0])
        for name in ("ngp", "cic", "tsc", "pcs", "nufft")
    ]
    assert errors == sorted(errors, reverse=True)


def test_a_pullback_refuses_to_run_on_reused_memory(draw_linear):
    model = ForwardModel(200.0, 0.2)
    operators, pullback = model(draw_linear(model.modes))
    model(draw_linear(model.modes))
    with pytest.raises(RuntimeError, match="reused"):
        pullback(np.array(operators))


@pytest.mark.parametrize(
    "settings",
    [
        {"bias": "local"},
        {"lpt_order": 7},
        {"oversampling": 0.5},
        {"assignment": "sph"},
        {"box": 1.0},
    ],
)
def test_bad_settings_are_refused_at_once(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        ForwardModel(**{"box": 200.0, "cutoff": 0.2} | settings)
