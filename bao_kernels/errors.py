"""The errors that users are meant to read. Each message names the cause in one or two lines."""


class BaofieldError(Exception):
    """A failure with a known cause; anything else that is raised is a bug."""


class InputError(BaofieldError, ValueError):
    """Data or settings that cannot be analysed."""


class NoiseCollapseError(BaofieldError):
    """The inferred noise fell so low that the error bar would be meaningless."""
