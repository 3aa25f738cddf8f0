"""Everything that the client raises on purpose."""


class ClientError(Exception):
    """The base of the errors below. Each message names the cause."""


class InvalidInputError(ClientError, ValueError):
    """A job, its data or an argument was refused."""


class AccessError(ClientError):
    """The token is missing or wrong."""


class NotFoundError(ClientError):
    """There is no such job, upload or file."""


class ConflictError(ClientError):
    """The job's state does not allow this, or not yet."""


class LimitError(ClientError):
    """An upload is too large, or the queue or the service's disk is full."""


class ServiceError(ClientError):
    """The service gave an answer that makes no sense."""


class UnreachableError(ClientError):
    """The service did not answer, although the request was repeated."""


class JobFailedError(ClientError):
    """The awaited job failed."""


class JobCancelledError(ClientError):
    """The awaited job was cancelled."""


class WaitTimeoutError(ClientError, TimeoutError):
    """The wait ran out. The job carries on."""
