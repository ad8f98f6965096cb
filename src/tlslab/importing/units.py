"""The unit of a figure, wherever a file states one."""

import re
import unicodedata

from tlslab.importing.columns import SOURCE, UNIT
from tlslab.importing.table import Row, Table
from tlslab.model.errors import InputError
from tlslab.model.metrics import RATE

_MULTIPLES = {None: 1.0, "k": 1e3, "thousand": 1e3, "1000": 1e3, "million": 1e6}
_SECONDS = {
    None: 1,
    "s": 1,
    "sec": 1,
    "second": 1,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
}
_UNIT = re.compile(
    r"(?:(?:in |[x×] ?)?(?P<multiple>k|thousand|million|1000)(?:s(?: of)?\b)? ?)?"
    r"(?:1|hs|handshakes?|conns?|connections?|ops?|cps|tps|hps|s-1)? ?"
    r"(?:(?:/|per ) ?(?P<time>s|sec|second|min|minute|h|hour))?"
)
#: Words that change what a figure counts. They are looked for in text that is in lower case.
_OTHER_UNIT = re.compile(
    r"in (thousands|millions|1,?000s)|(thousands?|\bk) ?(of )?(handshakes|hs\b|/s)|[x×] ?1,?000\b"
    r"|(handshakes|figures|values|rates|^)[ (]*(are )?(per |/)(min|minute|hour|core|thread)\b"
)


def scale(table: Table, row: Row, unit: str) -> float:
    """What turns a figure in `unit` into handshakes a second."""
    match = _UNIT.fullmatch(unicodedata.normalize("NFKC", unit[:100]).lower().strip("()[]. "))
    if not match:
        raise table.error(
            row,
            f"the unit {unit!r:.60} is not one of a rate. Convert the figures to handshakes a "
            'second, or write a unit such as "1/s", "k/s" or "per minute".',
        )
    return _MULTIPLES[match["multiple"]] / _SECONDS[match["time"]]


def refuse_units_in_prose(table: Table) -> None:
    """A title or a note may speak of any column, so its unit cannot be applied."""
    columns = {*table.others, SOURCE}
    first_lines = {text: line for line, text in reversed(table.remarks)}
    for row in table.rows:
        for column, text in row.values.items():
            if column in columns if row[RATE] else column != UNIT:
                first_lines.setdefault(text, row.line)
    for text, line in first_lines.items():
        if found := _OTHER_UNIT.search(text[:300].lower().lstrip("#,;| ")):
            raise InputError(
                f"{table.path}: line {line}: {found[0].strip()!r} may change what the figures "
                "count. Convert them to handshakes a second or add a column named unit, and "
                "remove those words."
            )
