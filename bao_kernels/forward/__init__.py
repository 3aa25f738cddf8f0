"""From the linear field to the bias operators: LPT, the bias bases, and their pullbacks."""

from bao_kernels.forward.model import ForwardModel

__all__ = ["ForwardModel"]
