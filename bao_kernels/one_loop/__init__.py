"""One-loop galaxy bias in real space (Pezzotta et al. 2021, arXiv:2102.08315).

k is in h/Mpc and power in (Mpc/h)³. P is the linear spectrum at the sample's redshift.
"""

from bao_kernels._lazy import lazy_exports

__all__, __getattr__ = lazy_exports(__name__, grpt_power="grpt", one_loop_terms="loops")
