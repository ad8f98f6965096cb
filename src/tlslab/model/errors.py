"""The errors that end in one message instead of a traceback."""


class TlslabError(Exception):
    """The work could not be done. The message names the cause and the remedy."""

    exit_status = 1


class HostFaultError(TlslabError):
    """A host cannot go on for now. What was measured stands, and the run can be resumed."""


class InputError(TlslabError):
    """The user's flags or files are wrong."""

    exit_status = 2
