import numpy as np
import pytest

from bao_kernels import ForwardModel
from bao_kernels.errors import InputError


@pytest.mark.parametrize(("axis", "lpt_order"), [(0, 1), (1, 2), (2, 3)])
def test_the_linear_limit_is_kaisers(axis, lpt_order, draw_linear):
    settings = {"precision": "double", "lpt_order": lpt_order, "tolerance": 1e-8}
    model = ForwardModel(200.0, 0.2, line_of_sight="xyz"[axis], **settings)
    delta, n = 1e-5 * draw_linear(model.modes), model.modes.wavenumbers()
    mu2, k2 = n[axis] ** 2 / (n**2).sum(axis=0), model.modes.k**2
    bias = {"delta": 1.8, "laplacian_delta": 4.0, "velocity": 7.0, "dispersion": 3.0, "tr_mm": 1.0}
    expected = (1.8 + 0.7 * mu2 - k2 * (4 + 7 * mu2 + 3 * 0.7 * mu2**2)) * delta
    np.testing.assert_allclose(model.coefficients(bias) @ model(delta, 0.7)[0], expected, rtol=1e-3)


@pytest.mark.parametrize("lpt_order", [1, 2])
def test_without_velocities_it_is_real_space_to_second_order(lpt_order, draw_linear):
    settings = {"precision": "double", "lpt_order": lpt_order, "tolerance": 1e-8}
    still, moving = (ForwardModel(200.0, 0.2, line_of_sight=s, **settings) for s in (None, "z"))
    delta = 0.02 * draw_linear(still.modes)
    gaps = [np.linalg.norm(still(d)[0][0] - moving(d, 0.0)[0][0]) for d in (delta, delta / 2)]
    assert gaps[0] / gaps[1] == pytest.approx(8, rel=0.02)


def test_bad_requests_are_refused():
    with pytest.raises(InputError, match="lagrangian"):
        ForwardModel(200.0, 0.2, "eulerian", line_of_sight="z")
    with pytest.raises(InputError, match="line_of_sight"):
        ForwardModel(200.0, 0.2, line_of_sight="r")
    model = ForwardModel(200.0, 0.2, line_of_sight="z")
    with pytest.raises(InputError, match="growth rate"):
        model(np.zeros(len(model.modes)))
