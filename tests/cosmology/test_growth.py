import numpy as np
import pytest
from scipy.integrate import solve_ivp

from bao_kernels.cosmology import growth_factor, growth_rate
from bao_kernels.errors import InputError


@pytest.mark.parametrize("omega_m", [0.1, 0.3, 1.0])
@pytest.mark.parametrize("z", [0.5, 3.0])
def test_growth_solves_the_growth_equation(omega_m, z):
    def derivatives(log_a, state):
        d, velocity = state
        matter = omega_m / (omega_m + (1 - omega_m) * np.exp(3 * log_a))
        return velocity, 1.5 * matter * d - (2 - 1.5 * matter) * velocity

    times = [-np.log1p(z), 0]
    d, velocity = solve_ivp(derivatives, (-9, 0), (1, 1), t_eval=times, rtol=1e-10).y
    assert growth_factor(omega_m, z) == pytest.approx(d[0] / d[1], rel=1e-7)
    assert growth_rate(omega_m, z) == pytest.approx(velocity[0] / d[0], rel=1e-7)


@pytest.mark.parametrize(("omega_m", "z"), [(0, 0), (30, 0), (0.3, -1), (np.nan, 0)])
def test_impossible_cosmology_is_refused(omega_m, z):
    with pytest.raises(InputError, match="Omega_m"):
        growth_factor(omega_m, z)
