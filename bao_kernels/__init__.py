"""The baofield library: arrays in, arrays out."""

from bao_kernels._lazy import lazy_exports

__all__, __getattr__ = lazy_exports(
    __name__, ForwardModel="forward", grpt_power="one_loop", one_loop_terms="one_loop"
)
