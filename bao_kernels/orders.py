"""The settings that follow from the order of the bias expansion. Job files need them, too."""


def with_defaults(
    bias_order: int, lpt_order: int | None, oversampling: float | None
) -> tuple[int, float]:
    """Return the order of LPT and the oversampling. Cubic terms need a finer lattice."""
    lpt_order = bias_order if lpt_order is None else lpt_order
    if oversampling is None:
        oversampling = 1.75 if 3 in (bias_order, lpt_order) else 1.5
    return lpt_order, oversampling
