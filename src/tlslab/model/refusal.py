"""The exception that ends a step without figures."""

from dataclasses import dataclass

from tlslab.model.causes import Cause
from tlslab.model.trial import Status


@dataclass
class Refusal(Exception):
    """Why a cell is not run, or a trial has no figures."""

    status: Status
    #: In tlslab's own words.
    reason: str
    #: A refusal that is `unsupported` or `unavailable` needs none.
    cause: Cause | None = None
    #: A program's own words. They go to the terminal and to the trial's logs, and nowhere else.
    said: str = ""
