"""Which nuisance parameters a model samples, and the coefficients that they give each term."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Spectra = Literal["gg", "gg+gm", "mm"]


@dataclass(frozen=True)
class BiasModel:
    """One of the paper's models, for one set of spectra.

    With x = (k / k_hd)², P_gg gains (N0 + N2 x) / n̄ - 2 (β_P + b1² cs2) x P, and P_gm gains
    N2× x / n̄ - (β_P× + 2 b1 cs2) x P. The Poisson noise is not included.
    """

    spectra: Spectra = "gg"
    extension: Literal["STD", "k2N", "HD"] = "STD"
    counterterm: bool = False
    """Whether P_mm has the EFT's -2 cs2 x P."""
    shot_noise: float = 0.0
    """1 / n̄ in (Mpc/h)³."""
    gamma2: Literal["excursion_set", "coevolution", "free"] = "excursion_set"
    gamma21: Literal["free", "coevolution"] = "free"
    gamma2_lagrangian: float = 0.0
    gamma21_lagrangian: float = 0.0
    k_hd: float = 0.4

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the sampled nuisance parameters."""
        if self.spectra == "mm":
            return ("cs2",) if self.counterterm else ()
        joint = self.spectra == "gg+gm"
        sampled = {
            "b1_sigma8": True,
            "b2_sigma8_2": True,
            "gamma2_sigma8_2": self.gamma2 == "free",
            "gamma21_sigma8_3": self.gamma21 == "free",
            "N0": True,
            "N2": self.extension == "k2N",
            "N2_cross": self.extension == "k2N" and joint,
            "beta_P": self.extension == "HD",
            "beta_P_cross": self.extension == "HD" and joint,
            # The higher-derivative terms have the counterterm's shape, and absorb it.
            "cs2": self.counterterm and self.extension != "HD",
        }
        return tuple(name for name, is_sampled in sampled.items() if is_sampled)

    def biases(self, values: Mapping[str, float], sigma8: float) -> tuple[float, ...]:
        """Return b1, b2, γ2 and γ21."""
        b1, b2 = values["b1_sigma8"] / sigma8, values["b2_sigma8_2"] / sigma8**2
        if self.gamma2 == "excursion_set":
            g2 = 0.524 - 0.547 * b1 + 0.046 * b1**2
        elif self.gamma2 == "coevolution":
            g2 = -2 / 7 * (b1 - 1) + self.gamma2_lagrangian
        else:
            g2 = values["gamma2_sigma8_2"] / sigma8**2
        if self.gamma21 == "coevolution":
            g21 = 2 / 21 * (b1 - 1) + 6 / 7 * g2 + self.gamma21_lagrangian
        else:
            g21 = values["gamma21_sigma8_3"] / sigma8**3
        return b1, b2, g2, g21

    def coefficients(self, values: Mapping[str, float], sigma8: float) -> list[float]:
        """Return, for one spectrum after the other, the coefficients of the `TERMS`, 1 and k²."""
        unit, get, noise = self.k_hd**-2, values.get, self.shot_noise
        cs2 = get("cs2", 0.0)
        if self.spectra == "mm":
            return [1.0, -2 * cs2 * unit] + [0.0] * 8
        b1, b2, g2, g21 = self.biases(values, sigma8)
        auto = [
            *(b1 * b1, -2 * (get("beta_P", 0.0) + b1 * b1 * cs2) * unit),
            *(b1 * b2, b1 * g2, b2 * b2, b2 * g2, g2 * g2, b1 * g21),
            *(values["N0"] * noise, get("N2", 0.0) * noise * unit),
        ]
        if self.spectra == "gg":
            return auto
        return [
            *auto,
            *(b1, -(get("beta_P_cross", 0.0) + 2 * b1 * cs2) * unit),
            *(b2 / 2, g2 / 2, 0.0, 0.0, 0.0, g21 / 2),
            *(0.0, get("N2_cross", 0.0) * noise * unit),
        ]
