"""Debian's files in the cache: downloading them, and unpacking each package."""

import os
import re
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from tlslab.model.errors import TlslabError
from tlslab.model.paths import cache_root
from tlslab.stack import cache, trees
from tlslab.stack.packages.lock import Pin
from tlslab.stack.packages.mirror import Mirror
from tlslab.stack.workers import Workers

# Licence texts stay, since a stack may be handed on.
_UNUSED = re.compile(r"usr/share/(man/|info/|locale/|lintian/|doc/[^/]+/(?!copyright$))")
# Assumed until the first files have arrived.
_BYTES_PER_S = 8e6


def download_of(pin: Pin) -> Path:
    return cache_root() / "debs" / pin.sha256


def gather(pins: Iterable[Pin], find_mirror: Callable[[], Mirror], workers: Workers) -> None:
    """Downloads and unpacks what the cache lacks."""

    def fetch(pin: Pin) -> None:
        with cache.turn(pin.sha256[:2], workers.pause), cache.scratch() as scratch:
            file = download_of(pin)
            if not (file.exists() and cache.sha256_of(file) == pin.sha256):
                (mirror or find_mirror()).fetch(pin, scratch / "file", workers.pause)
                cache.publish(scratch / "file", file)
            if not files_of(pin).exists():
                _unpack(pin, scratch / "files")
                cache.publish(scratch / "files", files_of(pin))

    def outlook(pending: list[Pin], spent_s: float) -> tuple[str, float]:
        left = sum(pin.size for pin in pending)
        rate = (total - left + 5 * _BYTES_PER_S) / (spent_s + 5)
        return f"Fetching Debian packages ({len(pending)} to go)", left / rate

    absent = {pin for pin in pins if not files_of(pin).exists()}
    total = sum(pin.size for pin in absent)
    to_fetch = [pin.size for pin in absent if not download_of(pin).exists()]
    mirror = find_mirror() if to_fetch else None
    if mirror:
        size_mb = max(1, round(sum(to_fetch) / 1e6))
        workers.progress.say(f"Fetching {size_mb} MB from {mirror} ({mirror.origin}).")
    largest_first = sorted(absent, key=lambda pin: (-pin.size, pin.name))
    workers.each(fetch, largest_first, max(8, min(16, os.cpu_count() or 1)), outlook)


def files_of(pin: Pin) -> Path:
    if pin.path.endswith(".deb"):
        return cache_root() / "unpacked" / cache.key_of(pin.sha256)
    return download_of(pin)


def _unpack(pin: Pin, into: Path) -> None:
    try:
        with download_of(pin).open("rb") as deb:
            _seek_data(deb)
            with tarfile.open(fileobj=deb, mode="r|*", bufsize=1 << 14) as data:
                trees.extract(data, into, lambda name: not _UNUSED.match(name))
    except (tarfile.TarError, ValueError) as error:
        raise TlslabError(
            f"Cannot unpack {pin.path}: {error}. Only Debian's own packages are supported."
        ) from None


def _seek_data(deb: BinaryIO) -> None:
    """A .deb is an ar archive: 8 bytes of magic, then members with 60-byte headers (deb(5))."""
    deb.seek(8)
    while not (header := deb.read(60)).startswith(b"data.tar"):
        size = int(header[48:58])
        deb.seek(size + size % 2, os.SEEK_CUR)
