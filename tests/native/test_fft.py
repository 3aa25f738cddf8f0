import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_kernels.mesh import Modes
from bao_kernels.native.fft import Field, Transform, fast_size, plane_nodes
from bao_kernels.native.workspace import Workspace

fields_of_two_sources = st.lists(
    st.builds(Field, *[st.integers(0, top) for top in (1, 2, 2, 2)]), max_size=4
).map(lambda fields: [Field(0), Field(1, y=1), *fields])


def evaluate(transform, packed, count):
    out = np.empty((transform.size, count, transform.size**2))

    def read(first, slab):
        out[first : first + len(slab)] = slab

    transform.to_real(packed, read)
    return out


def analyse(transform, planes, scale=1.0):
    def fill(first, slab):
        slab[:] = planes[first : first + len(slab)]

    return transform.to_modes(fill, scale)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(0, 20), fields_of_two_sources, st.integers(1, 3))
def test_derivatives_match_a_full_fft_and_have_an_adjoint(limit, margin, fields, threads):
    modes, rng = Modes(1.0, limit), np.random.default_rng(limit)
    size = max(16, modes.grid_size + 2 * margin)
    transform = Transform(modes.runs, size, fields, Workspace("double", threads))
    packed = np.array([modes.white_noise(rng), modes.white_noise(rng)])

    planes = evaluate(transform, packed, len(fields))
    for index, field in enumerate(fields):
        factor = np.prod((1j * modes.wavenumbers()) ** np.array(field[1:])[:, None], axis=0)
        expected = modes.to_grid(packed[field.source] * factor, size)[:, *plane_nodes(size)]
        np.testing.assert_allclose(planes[:, index], expected, atol=1e-12 * (1 + expected.std()))

    cot = rng.standard_normal(planes.shape)
    mismatch = np.vdot(planes, cot) - np.vdot(packed, analyse(transform, cot)).real
    assert abs(mismatch) < 1e-11 * np.linalg.norm(planes)


def test_analysis_inverts_synthesis(rng):
    modes = Modes(1.0, 99)
    transform = Transform(modes.runs, 20, [Field()], Workspace())
    packed = modes.white_noise(rng)
    back = analyse(transform, evaluate(transform, packed, 1), transform.analysis_scale)
    np.testing.assert_allclose(back[0], packed, atol=1e-5)


@pytest.mark.parametrize("size", [14, 19, 18])
def test_a_grid_that_cannot_hold_the_modes_is_refused(size):
    with pytest.raises(ValueError, match="cannot hold"):
        Transform(Modes(1.0, 81).runs, size, [Field()], Workspace())


def test_fast_sizes_avoid_large_primes():
    assert [fast_size(n) for n in (3, 143.2, 144, 146, 202)] == [16, 144, 144, 160, 210]
