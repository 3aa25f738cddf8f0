import numpy as np
import pytest

from bao_kernels.native.shells import shell_mixture, shell_products
from bao_kernels.native.workspace import Workspace


@pytest.mark.parametrize("modes", [7, 60_001])  # The larger is shared between threads.
def test_shell_sums_match_numpy_on_any_number_of_threads(modes, rng):
    fields = rng.standard_normal((3, 2 * modes), np.float32).view(np.complex64)
    shell, factors = rng.integers(5, size=modes, dtype=np.int32), rng.standard_normal((5, 2, 3))
    (products, mixture), threaded = (
        (
            shell_products(tuple(fields), shell, 5, w),
            shell_mixture(factors, tuple(fields), shell, w),
        )
        for w in (Workspace(), Workspace(threads=3))
    )
    np.testing.assert_array_equal(products, threaded[0])
    np.testing.assert_array_equal(mixture, threaded[1])
    for index, sums in enumerate(products):
        inside = fields[:, shell == index].astype(complex)
        np.testing.assert_allclose(sums, (inside @ inside.conj().T).real, atol=1e-9)
    np.testing.assert_allclose(mixture, np.einsum("iab,bi->ai", factors[shell], fields), atol=1e-5)
