"""The orders of a forward model, which [model] and [mock] share."""

from typing import Any, Literal

from pydantic import Field, model_validator

from bao_kernels.orders import with_defaults
from bao_service.specs.base import Section


class Expansion(Section):
    """How far perturbation theory goes, and on how many particles."""

    bias_order: Literal[2, 3] = 2
    """The order of the bias expansion."""
    lpt_order: Literal[1, 2, 3] = 2
    """The order of Lagrangian perturbation theory. By default that of the bias."""
    oversampling: float = Field(default=1.5, ge=1, le=4)
    """Particles along a side, over ΛL/π. By default 1.75 if anything is of third order."""

    @property
    def cost_per_particle(self) -> float:
        """Roughly, relative to that at second order."""
        return 1 + 0.4 * (self.bias_order, self.lpt_order).count(3)

    @model_validator(mode="before")
    @classmethod
    def _follow_the_order(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        order = 3 if given.get("bias_order") == 3 else 2
        lpt_order, oversampling = with_defaults(order, given.get("lpt_order"), None)
        return {"lpt_order": lpt_order, "oversampling": oversampling} | given
