"""The forward model: a sharp-k cutoff, LPT, assignment and a bias basis."""

from functools import cached_property

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.forward.bases import BASES, Pullback
from bao_kernels.forward.lpt import LPT
from bao_kernels.mesh import Modes, Window
from bao_kernels.mesh.deposit import nufft_window
from bao_kernels.mesh.windows import SPLINE_WIDTHS
from bao_kernels.native.fft import fast_size
from bao_kernels.native.workspace import Precision, Workspace

_DEFAULT_WIDTH = 4  # Its error is below that of the particle lattice, at any oversampling.
_SCALARS_PER_MODE = 120  # Operators, cotangents and the vectors of a sampler.


class ForwardModel:
    """Maps a linear field to the operator fields of a second-order bias expansion.

    Parameters
    ----------
    box, cutoff : float
        Side of the periodic box in Mpc/h, and the radius of the sphere of kept modes in h/Mpc.
    bias : {"lagrangian", "eulerian", "linear"}
    oversampling : float
        Particles per side, over cutoff * box / pi. This sets the accuracy.
    lpt_order : {1, 2}
    assignment : {"nufft", "pcs", "tsc", "cic", "ngp"}
        All are deconvolved. The assignment grid has one node per particle, so that the harmonics
        of the lattice alias to k = 0 alone.
    tolerance : float, optional
        Relative error of the NUFFT.
    precision : {"single", "double"}
    threads : int
        Results do not depend on it.

    Notes
    -----
    A model owns its working memory, so it serves one caller at a time.
    """

    def __init__(
        self,
        box: float,
        cutoff: float,
        bias: str = "lagrangian",
        oversampling: float = 1.5,
        lpt_order: int = 2,
        assignment: str = "nufft",
        tolerance: float | None = None,
        precision: Precision = "single",
        threads: int = 1,
    ) -> None:
        if bias not in BASES:
            raise InputError(f"Unknown bias {bias!r}: use one of {', '.join(BASES)}.")
        if not 1 <= oversampling <= 8:
            raise InputError(f"oversampling must be between 1 and 8, not {oversampling}.")
        self.box, self.cutoff, self.bias, self.assignment = box, cutoff, bias, assignment
        self.modes = Modes.sphere(box, cutoff)
        self.workspace = Workspace(precision, threads)
        self.lattice = fast_size(max(oversampling * cutoff * box / np.pi, self.modes.grid_size))
        lpt = LPT(self.modes, self.lattice, lpt_order, self.workspace)
        self._basis = BASES[bias](self.modes, lpt, self._window(tolerance), self.workspace)
        matter, *others = self._basis.names
        self.operator_names = (matter, "laplacian_delta", *others)
        self.passes = 0  # Forward and backward, so far.

    @property
    def particles(self) -> int:
        return self.lattice**3

    @property
    def memory_bytes(self) -> int:
        """Roughly the size of all arrays that a chain on this model holds."""
        scalars = self._basis.scalars_per_particle * self.particles
        return (scalars + _SCALARS_PER_MODE * len(self.modes)) * self.workspace.real.itemsize

    @property
    def differentiable(self) -> bool:
        return self.assignment != "ngp"

    def __call__(self, delta: np.ndarray) -> tuple[tuple[np.ndarray, ...], Pullback]:
        """Return the packed operators of a packed linear field, given at the output redshift.

        They are in the order of `operator_names`. The pullback maps their cotangents
        (operators, modes) to that of `delta`, once, and only until the model is called again.
        """
        if np.shape(delta) != (len(self.modes),):
            raise InputError(f"Expected {len(self.modes)} packed modes, not {np.shape(delta)}.")
        call = self.passes = self.passes + 1
        (matter, *others), basis_pullback = self._basis(
            np.ascontiguousarray(delta, self.workspace.complex)
        )

        def pullback(operators_cot: np.ndarray) -> np.ndarray:
            if call != self.passes:
                raise RuntimeError("this pullback's memory was reused by a later pass")
            self.passes += 1
            basis_cot = np.array(operators_cot[1:], self.workspace.complex)
            basis_cot[0] *= self._laplacian
            basis_cot[0] += operators_cot[0]
            return basis_pullback(basis_cot)

        return (matter, matter * self._laplacian, *others), pullback

    def operators(self, delta: np.ndarray) -> dict[str, np.ndarray]:
        """Map a real n^3 linear field to the operator fields on the same grid."""
        packed, _ = self(self.modes.from_grid(delta))
        return {
            name: self.modes.to_grid(operator, len(delta))
            for name, operator in zip(self.operator_names, packed, strict=True)
        }

    def _window(self, tolerance: float | None) -> Window:
        if self.assignment in SPLINE_WIDTHS:
            if tolerance is not None:
                raise InputError('A tolerance applies only to assignment = "nufft".')
            return Window.spline(self.assignment)
        if self.assignment != "nufft":
            choices = ", ".join(["nufft", *SPLINE_WIDTHS])
            raise InputError(f"Unknown assignment {self.assignment!r}: use one of {choices}.")
        if tolerance is None:
            return Window.kaiser_bessel(_DEFAULT_WIDTH, self.modes.reach / self.lattice)
        return nufft_window(tolerance, self.modes, self.lattice, self.workspace)

    @cached_property
    def _laplacian(self) -> np.ndarray:
        return (-(self.modes.k**2)).astype(self.workspace.complex)
