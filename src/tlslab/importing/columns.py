"""What the title of a column says that it holds."""

import re

from tlslab.model.cell import OPTION
from tlslab.model.factors import FACTORS
from tlslab.model.kinds import HANDSHAKE
from tlslab.model.metrics import RATE
from tlslab.model.names import fold

REQUIRED = ("scenario", "engine", "cores", RATE)
SOURCE, STATUS, UNIT = "source", "status", "unit"
#: tlslab's own factors that a further column may set.
_FURTHER = tuple(n for n, f in FACTORS.items() if HANDSHAKE in f.kinds and n not in REQUIRED)

_SPELLINGS = {
    spelling: name
    for name in (*REQUIRED, *_FURTHER, SOURCE, STATUS, UNIT)
    for spelling in (fold(name), fold(name).removesuffix("s"), fold(name) + "s")
} | dict.fromkeys(("handshakess", "handshakessec", "handshakespersec", "handshakespersecond"), RATE)
#: In a summary.csv, the factors come before `status`. Of the rest, these qualify the figure.
_OF_A_SUMMARY = ("notes", "limited_by", "caveat", "origin")
_NUMBERING = re.compile(
    r"(run|repeat|repetition|rep|replicate|trial|iteration|iter|sample|round|attempt|try|test"
    r"|measurement|row|line|index|idx|seq|unnamed\d*|lauf|messung|versuch|essai)?"
    r"(id|no|nr|num|number)?"
)


def known_column(title: str) -> str | None:
    name = _SPELLINGS.get(fold(title))
    return None if name == RATE and "%" in title else name


def column_names(titles: list[str]) -> list[str | None]:
    """Our name for each column, else its title. None for what a summary.csv derived."""
    names: list[str | None] = []
    summary = is_summary(titles)
    for place, title in enumerate(titles):
        name = known_column(title) or title[:200] or f"column {place + 1}"
        if summary and place > titles.index(STATUS) and name not in (RATE, *_OF_A_SUMMARY):
            names.append(None)
        elif name in names and not is_known(name):
            names.append(f"{name} {place + 1}")
        else:
            names.append(name)
    return names


def is_summary(titles: list[str]) -> bool:
    """Whether they are those of a summary.csv that tlslab wrote."""
    return {STATUS, "trials", *_OF_A_SUMMARY}.issubset(titles)


def is_known(name: str) -> bool:
    return name in (*REQUIRED, SOURCE, STATUS, UNIT) or is_factor(name)


def is_factor(name: str) -> bool:
    return name in _FURTHER or bool(re.fullmatch(rf"{re.escape(OPTION)}[\w.-]{{1,100}}", name))


def numbers_rows(title: str) -> bool:
    """Only the title can tell: `batch` holds 1, 2 and 3 just as `run` does."""
    return bool(_NUMBERING.fullmatch(fold(title)))


def qualifies_summary(name: str) -> bool:
    return name in _OF_A_SUMMARY
