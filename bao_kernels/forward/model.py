"""The forward model: a sharp-k cutoff, LPT, assignment and a bias basis."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.forward.bases import BASES, Layout, Pullback
from bao_kernels.forward.lpt import Cotangents
from bao_kernels.mesh import Modes, Window
from bao_kernels.mesh.deposit import nufft_window
from bao_kernels.mesh.windows import SPLINE_WIDTHS
from bao_kernels.native.fft import fast_size
from bao_kernels.native.workspace import Precision, Workspace
from bao_kernels.orders import with_defaults

_DEFAULT_WIDTH = 4  # Its error is below that of the particle lattice, at any oversampling.
_SCALARS_PER_MODE, _SCALARS_PER_OPERATOR = 80, 10  # A sampler's vectors; copies of each operator.
# Redshift space has a shell for every eight modes, and a gradient holds six doubles for each shell
# and pair of fields.
_BYTES_PER_PRODUCT = 6


class ForwardModel:
    """Maps a linear field to the operator fields of a bias expansion.

    Parameters
    ----------
    box, cutoff : float
        Side of the periodic box in Mpc/h, and the radius of the sphere of kept modes in h/Mpc.
    bias : {"lagrangian", "eulerian", "linear"}
    oversampling : float, optional
        Particles per side, over cutoff * box / pi. This sets the accuracy. By default 1.5, or
        1.75 if anything is of third order.
    lpt_order : {1, 2, 3}, optional
        By default `bias_order`.
    assignment : {"nufft", "pcs", "tsc", "cic", "ngp"}
        All are deconvolved. The assignment grid has one node per particle, so that the harmonics
        of the lattice alias to k = 0 alone.
    tolerance : float, optional
        Relative error of the NUFFT.
    precision : {"single", "double"}
    threads : int
        Results do not depend on it.
    bias_order : {2, 3}
    line_of_sight : {"x", "y", "z"}, optional
        The axis of plane-parallel redshift space.

    Notes
    -----
    A model owns its working memory, so it serves one caller at a time.
    """

    def __init__(
        self,
        box: float,
        cutoff: float,
        bias: str = "lagrangian",
        oversampling: float | None = None,
        lpt_order: int | None = None,
        assignment: str = "nufft",
        tolerance: float | None = None,
        precision: Precision = "single",
        threads: int = 1,
        *,
        bias_order: int = 2,
        line_of_sight: str | None = None,
    ) -> None:
        if bias not in BASES:
            raise InputError(f"Unknown bias {bias!r}: use one of {', '.join(BASES)}.")
        if bias_order not in (2, 3):
            raise InputError(f"bias_order must be 2 or 3, not {bias_order}.")
        lpt_order, oversampling = with_defaults(bias_order, lpt_order, oversampling)
        if not 1 <= oversampling <= 8:
            raise InputError(f"oversampling must be between 1 and 8, not {oversampling}.")
        self.box, self.cutoff, self.bias, self.assignment = box, cutoff, bias, assignment
        self.modes = Modes.sphere(box, cutoff, line_of_sight)
        self.workspace = Workspace(precision, threads)
        self.lattice = fast_size(max(oversampling * cutoff * box / np.pi, self.modes.grid_size))
        window = self._window(tolerance)
        self._basis = BASES[bias](
            Layout(self.modes, self.lattice, window, self.workspace, lpt_order, bias_order)
        )
        self.in_redshift_space = line_of_sight is not None
        matter, *others = self._basis.names
        velocities = ("velocity", "dispersion") * self.in_redshift_space
        self.operator_names = (matter, "laplacian_delta", *others, *velocities)
        self.passes = 0  # Forward and backward, so far.

    @property
    def particles(self) -> int:
        return self.lattice**3

    @property
    def memory_bytes(self) -> int:
        """Roughly the size of all arrays that a chain on this model holds."""
        per_mode = _SCALARS_PER_MODE + _SCALARS_PER_OPERATOR * len(self.operator_names)
        scalars = self._basis.scalars + per_mode * len(self.modes)
        products = self.in_redshift_space * (len(self.operator_names) + 1) ** 2 * len(self.modes)
        return scalars * self.workspace.real.itemsize + _BYTES_PER_PRODUCT * products

    @property
    def differentiable(self) -> bool:
        return self.assignment != "ngp"

    def __call__(
        self, delta: np.ndarray, growth_rate: float | None = None
    ) -> tuple[tuple[np.ndarray, ...], Pullback]:
        """Return the packed operators of a packed linear field, given at the output redshift.

        They are in the order of `operator_names`. In redshift space, which needs the growth rate,
        one more field follows, whose coefficient is 1. The pullback maps the cotangents of all
        (fields, modes) to those of the inputs, once, and only until the model is called again.
        """
        if np.shape(delta) != (len(self.modes),):
            raise InputError(f"Expected {len(self.modes)} packed modes, not {np.shape(delta)}.")
        if (growth_rate is not None) != self.in_redshift_space:
            raise InputError("A growth rate must be given with a line of sight, and only then.")
        call = self.passes = self.passes + 1
        (matter, *others), basis_pullback = self._basis(
            np.ascontiguousarray(delta, self.workspace.complex), growth_rate or 0.0
        )
        if self.in_redshift_space:
            kaiser = others.pop()
            others += [matter * self._along, kaiser * self._along, kaiser]

        def pullback(operators_cot: np.ndarray) -> Cotangents:
            if call != self.passes:
                raise RuntimeError("this pullback's memory was reused by a later pass")
            self.passes += 1
            basis_cot = np.array(operators_cot[1:], self.workspace.complex)
            basis_cot[0] *= self._laplacian
            basis_cot[0] += operators_cot[0]
            if self.in_redshift_space:
                velocity_cot, dispersion_cot, kaiser_cot = basis_cot[-3:]
                basis_cot[0] += velocity_cot * self._along
                basis_cot[-3] = kaiser_cot + dispersion_cot * self._along
                basis_cot = basis_cot[:-2]
            return basis_pullback(basis_cot)

        return (matter, matter * self._laplacian, *others), pullback

    def coefficients(self, bias: Mapping[str, float]) -> np.ndarray:
        """Return the factor on each field that the model returns. Missing operators get 0."""
        if unknown := set(bias) - set(self.operator_names):
            raise InputError(
                f"The {self.bias} basis has no operator {min(unknown)!r}: "
                f"it has {', '.join(self.operator_names)}."
            )
        given = [bias.get(name, 0.0) for name in self.operator_names]
        return np.array(given + [1.0] * self.in_redshift_space)

    def operators(
        self, delta: np.ndarray, growth_rate: float | None = None
    ) -> dict[str, np.ndarray]:
        """Map a real n^3 linear field to the operator fields on the same grid.

        In redshift space they end with "kaiser", whose coefficient is 1.
        """
        packed, _ = self(self.modes.from_grid(delta), growth_rate)
        return {
            name: self.modes.to_grid(operator, len(delta))
            for name, operator in zip((*self.operator_names, "kaiser"), packed, strict=False)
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

    @cached_property
    def _along(self) -> np.ndarray:
        """The second derivative along the line of sight."""
        return self._laplacian * self.modes.shell_mu2[self.modes.shell].astype(self.workspace.real)
