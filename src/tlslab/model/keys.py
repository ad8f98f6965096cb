"""How a key of a study is offered: its flag, its help, and its row in the manual."""

from collections.abc import Container
from dataclasses import dataclass

from tlslab.model.kinds import KINDS


@dataclass(frozen=True, kw_only=True)
class Key:
    help: str
    #: A key without one is given with --set.
    flag: str | None = None
    metavar: str = "VALUE"
    #: The kinds of cell that it bears on.
    kinds: tuple[str, ...] = tuple(KINDS)
    #: What holds when it is left out, where that is no fixed value.
    chosen: str = ""
    #: The flag may be given again for further values.
    is_list: bool = False
    #: It says how tlslab is to set a server up, so a study of a `target` cannot have it.
    of_our_server: bool = False
    #: The words that its values may be, beside numbers. Any other word is never published.
    words: Container[str] = ()
