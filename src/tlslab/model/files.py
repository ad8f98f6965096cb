"""Reading the files that users write, and writing files so that a crash leaves no half of one."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from tlslab.model.errors import InputError

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 16
MAX_TOKENS = 50_000
MAX_WORD_LETTERS = 500

WINDOWS = "cp1252"
#: Of those that fit a file, the lowest wins: bytes are valid UTF-8 by design and seldom by chance.
#: "utf_16" and "utf_32" fit only after a byte-order mark.
_ENCODINGS = {"utf_16": 0, "utf_32": 0, "utf_8": 0, WINDOWS: 1}
_ENCODINGS |= dict.fromkeys(("utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"), 2)
#: TOML's comments and four kinds of string, then the marks and words outside them.
_TOKEN = re.compile(
    r"#.*"
    r'|"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|(?P<mark>[][{}.,=\n])|(?P<word>[\w+:-]+)"
)

#: What comes along when a file is pasted from a page or a word processor.
_PASTED = {
    "^```": "Remove the ``` lines around it.",
    "[“”‘’]": "Replace the curly quotes on that line with straight ones.",
    r"[^\S \t]": "That line holds a non-breaking space. Type its spaces again.",
}


class Text(NamedTuple):
    content: str
    encoding: str


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    """Each of its lines ends in a line feed alone."""
    text = decode(read_bytes(path, limit_bytes), path).content
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    if len(data) > limit_bytes:
        raise InputError(
            f"{path}: larger than the limit of {limit_bytes >> 20} MiB for a file. Shorten it."
        )
    return data


def decode(data: bytes, path: Path) -> Text:
    """Text as editors and spreadsheets save it, with or without a byte-order mark."""
    # The library's default threshold of noise, and its ranking, suit prose: they misread a short
    # file with one symbol in it. This threshold rejects only text that is half zero bytes.
    readings = charset_normalizer.from_bytes(
        data,
        cp_isolation=list(_ENCODINGS),
        threshold=2,
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    best = min(readings, key=lambda reading: _ENCODINGS[reading.encoding], default=None)
    if best is None:
        raise InputError(f"{path} is not readable text. Save it as UTF-8.")
    return Text(str(best), best.encoding)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    _check_limits(path, text)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}. {_hint(text, error)}") from None


def _check_limits(path: Path, text: str) -> None:
    """Before parsing, since tomllib's time and memory grow with the square of a key's depth."""
    brackets = dots = 0
    for count, token in enumerate(_TOKEN.finditer(text), 1):
        mark = token["mark"]
        if mark:
            brackets = max(0, brackets + (mark in "[{") - (mark in "]}"))
            dots = dots + 1 if mark == "." else 0
        if max(brackets, dots + 1) > MAX_NESTING:
            problem = f"nested deeper than the limit of {MAX_NESTING} levels. Flatten it."
        elif count > MAX_TOKENS:
            problem = f"past the limit of {MAX_TOKENS:,} words and marks for a file. Shorten it."
        elif len(token["word"] or "") > MAX_WORD_LETTERS:
            problem = (
                f"a key or number is over the limit of {MAX_WORD_LETTERS} letters. Shorten it."
            )
        else:
            continue
        line = text.count("\n", 0, token.start()) + 1
        raise InputError(f"{path}: line {line}: {problem}")


def _hint(text: str, error: Exception) -> str:
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    known = (hint for pattern, hint in _PASTED.items() if re.search(pattern, line))
    return next(known, 'Text needs quotes, as in duration = "2s", and a key may stand only once.')


def write_atomically(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
