"""The field-level posterior of the BAO scale, and the chains that sample it."""

from bao_kernels._lazy import lazy_exports

__all__, __getattr__ = lazy_exports(
    __name__,
    FieldLevelChain="chain",
    FieldLevelPosterior="posterior",
    InitialField="start",
    Priors="priors",
    are_rare="rare",
    stabilise="tracers",
    stabilise_rare="rare",
)
