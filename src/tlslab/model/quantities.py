"""Lists, counts, durations and rates, as people write them."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from tlslab.model.names import fold

FactorValue = bool | int | float | str

MAX_CORES = 4096
MAX_LIST_ENTRIES = 5000
_MAX_ENTRY_LETTERS = 1000
#: In a list of core counts: every core that the host has.
ALL_CORES = "all"

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {"": 1, "s": 1, "sec": 1, "second": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "µs": 1e-6}
_SECONDS |= {"m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1, "kb": 1000, "mb": 1000**2}
_BYTES |= {"k": 1 << 10, "kib": 1 << 10, "m": 1 << 20, "mib": 1 << 20}
_MARKED_NUMBER = re.compile(
    r"""( ([1-9]\d{0,2} | [1-9]\d?,\d{3}) ,\d{3} (\.\d+)? \D*  # 1,500 and 4,194,304
        | [1-9] (\d,\d | ,\d\d?) \s* [%a-z]\D*                  # 1,5k and 12,5%
        | [1-9][\d.]{2,} (?<=\d{3}) ,\d\d? (/s)?                # 847,5 and 1.650,5
        )""",
    re.VERBOSE | re.IGNORECASE,
)


def items(value: Any, folder: Path = Path()) -> list[Any]:
    """One value, a list, or text with commas, as a list without repeats.

    The path of something that exists, seen from `folder`, keeps its commas.
    """
    found: list[Any] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        parts = (
            [p.strip() for p in re.split("[,;]", entry) if p.strip()]
            if isinstance(entry, str) and not os.path.exists(folder / entry)  # noqa: PTH110 (never raises)
            else [entry]
        )
        found += parts
    return _without_repeats(found)


def _check_length(found: list[Any]) -> None:
    if len(found) > MAX_LIST_ENTRIES:
        raise ValueError(f"the list is past the limit of {MAX_LIST_ENTRIES:,} entries. Shorten it.")


def _without_repeats(found: list[Any]) -> list[Any]:
    _check_length(found)
    if not found:
        raise ValueError("the list is empty. Name at least one, or leave the setting out.")
    return list({repr(entry): entry for entry in found}.values())


def numbers(value: Any) -> list[Any]:
    """The words of a list of numbers, without repeats. Entries that are not text stay as they are.

    Raises ValueError where a comma may be a thousands mark or a decimal mark.
    """
    found: list[Any] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(entry, str):
            found.append(entry)
            continue
        for piece in re.split(r";|,\s", entry):
            words = [word.strip() for word in piece.split(",") if word.strip()]
            if max(map(len, words), default=0) > _MAX_ENTRY_LETTERS:
                raise ValueError(f"an entry is over {_MAX_ENTRY_LETTERS:,} letters. Shorten it.")
            if _may_hold_a_mark([word for word in words if not word.isalpha()]):
                raise ValueError(
                    f"{piece.strip()[:80]!r} may be one number or several. Write 1500 for 1,500 "
                    'and 1.5 for 1,5, and put a space after each comma of a list, as in "1, 500".'
                )
            found += words
            _check_length(found)
    return _without_repeats(found)


def _may_hold_a_mark(words: list[str]) -> bool:
    text = ",".join(words)
    if _MARKED_NUMBER.fullmatch(text) or re.search(r"\d,0\d", text):
        return True
    # People write lists in order, so 500,1,500 is likelier two numbers than three.
    plain = [float(word) for word in words if word.isdecimal()]
    in_order = sorted(set(plain)) in (plain, plain[::-1])
    return not in_order and bool(re.search(r"(^|,)[1-9]\d?,\d{3}(,|$)", text))


def core_counts(value: Any) -> list[int | str]:
    spans: list[range] = []
    largest: list[int | str] = []
    for entry in numbers(value):
        text = re.sub(r" ?(?:[-–—]|\.\.) ?", "-", " ".join(str(entry).split()))
        for word in text.removesuffix(".0").split():
            if fold(word) in (ALL_CORES, "max"):
                largest = [ALL_CORES]
                continue
            match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
            if not match:
                raise ValueError(
                    f'{str(entry)[:80]!r} is no core count. Write 2, "1-4,8" or "all".'
                )
            low, high = int(match[1]), int(match[2] or match[1])
            if not 1 <= low <= high <= MAX_CORES:
                raise ValueError(f"{word!r} must rise from 1 to at most {MAX_CORES} cores.")
            spans.append(range(low, high + 1))
        _check_length(spans)
    return [*sorted(set().union(*spans)), *largest]


def seconds(value: Any) -> float:
    if _is_number(value):
        return float(value)
    match = re.fullmatch(rf"{_NUMBER}\s*([a-zµ]*)", str(value).strip().lower())
    unit = match and (_SECONDS.get(match[2]) or _SECONDS.get(match[2].removesuffix("s")))
    if not match or not unit:
        raise ValueError(f'{str(value)[:80]!r} is no duration. Write 2, "2s", "500ms" or "1.5min".')
    return float(match[1]) * unit


def share(value: Any, *, whole: bool = False) -> float:
    match = re.fullmatch(rf"{_NUMBER}\s*(%?)", str(value).strip())
    number = float(value) if _is_number(value) else -1.0
    if match:
        number = float(match[1]) / (100 if match[2] else 1)
    if not 0 <= number <= 1 or (number == 1 and not whole):
        bound = "up to" if whole else "under"
        raise ValueError(f'{str(value)[:80]!r} is no share {bound} 100%. Write "5%" or 0.05.')
    return number


def size_bytes(value: Any) -> int:
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", str(value).strip().lower())
    size = float(match[1]) * _BYTES.get(match[2], -1) if match else -1.0
    if not 0 <= size < 1e18 or size != int(size):
        raise ValueError(f'{str(value)[:80]!r} is no size. Write 512, "16KiB" or "4MiB".')
    return int(size)


def size_text(amount: float) -> str:
    unit, step = next(
        ((u, s) for u, s in (("MiB", 1 << 20), ("KiB", 1 << 10)) if amount >= s), ("B", 1)
    )
    return f"{amount / step:,.0f} {unit}" if amount >= 100 * step else f"{amount / step:.3g} {unit}"


def sizes_bytes(value: Any) -> list[int]:
    return list(dict.fromkeys(map(size_bytes, numbers(value))))


def address(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:.]+\]):(\d{1,5})", text.strip())
    if not match or not 0 < int(match[2]) < 65536:
        raise ValueError(f"{text[:80]!r} must be HOST:PORT, such as localhost:8443.")
    return match[0]


def offered_rates(value: Any) -> list[FactorValue]:
    return list(dict.fromkeys(map(rate, numbers(value))))


def rate(value: Any) -> FactorValue:
    text = str(value).strip().lower().removesuffix("/s").strip()
    if text in ("peak", "highest"):
        return text
    match = re.fullmatch(rf"{_NUMBER}\s*(%|k|)", text)
    number = float(match[1]) * (1000 if match[2] == "k" else 1) if match else 0
    if not match or not 1 <= number <= (200 if match[2] == "%" else 1e7):
        raise ValueError(
            f"{text[:80]!r} is no rate. Write handshakes a second (1 to 10000k), "
            'a share of the peak (1% to 200%), "peak" or "highest".'
        )
    if match[2] == "%":
        return f"{number:g}%"
    return int(number) if number == int(number) else number


def _whole(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a whole number, not true or false.")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e18


Seconds = Annotated[float, BeforeValidator(seconds)]
Share = Annotated[float, BeforeValidator(share)]
Portion = Annotated[float, BeforeValidator(lambda value: share(value, whole=True))]
Bytes = Annotated[int, BeforeValidator(size_bytes)]
Whole = Annotated[int, BeforeValidator(_whole)]
Listed = BeforeValidator(lambda value, info: items(value, Path(info.context or "")))
Numbers = BeforeValidator(numbers)
