"""Build tools that come as Python wheels. The user's own pip fetches them, so its settings hold."""

import importlib.util
import re
import shutil
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from tlslab.hosts.host import Host
from tlslab.model.errors import TlslabError
from tlslab.model.paths import cache_root
from tlslab.stack import cache, trees
from tlslab.stack.packages import debs
from tlslab.stack.packages.lock import Pin
from tlslab.stack.workers import Workers

# What runs on Debian 13, whichever Python asks. pip takes each glibc's tag only by its name.
_PLATFORMS = (
    "manylinux2014_x86_64",
    *(f"manylinux_2_{minor}_x86_64" for minor in range(41, 4, -1)),
)
_FOR_DEBIAN = ("--python-version=3.13", *(f"--platform={name}" for name in _PLATFORMS))
_BYTES_PER_S = 8e6


def is_wheel(pin: Pin) -> bool:
    return pin.path.endswith(".whl")


def resolve(requirements: Iterable[str], host: Host, workers: Workers) -> dict[str, Pin]:
    """The newest wheel that meets each requirement. Its file stays in the cache."""
    found = {}

    def pin(requirement: str) -> None:
        with cache.scratch() as scratch:
            file = _download(requirement, host, scratch)
            found[requirement] = Pin(
                name=re.split(r"[<>=!~]", requirement)[0],
                version=file.name.split("-")[1],
                path=file.name,
                size=file.stat().st_size,
                sha256=cache.sha256_of(file),
            )
            cache.publish(file, debs.download_of(found[requirement]))

    workers.each(pin, sorted(requirements), 4, lambda left, _: ("Asking pip", 5.0 * len(left)))
    return found


def gather(pins: Iterable[Pin], host: Host, workers: Workers) -> None:
    """Downloads and unpacks what the cache lacks."""

    def fetch(pin: Pin) -> None:
        with cache.turn(pin.sha256[:2], workers.pause), cache.scratch() as scratch:
            file = debs.download_of(pin)
            if not (file.exists() and cache.sha256_of(file) == pin.sha256):
                # Of a version's several files, the hash makes pip take the locked one.
                line = f"{pin.name}=={pin.version} --hash=sha256:{pin.sha256}"
                cache.publish(_download(line, host, scratch), file)
            if not _unpacked(pin).exists():
                _unpack(pin, scratch / "files")
                cache.publish(scratch / "files", _unpacked(pin))

    def outlook(pending: list[Pin], _: float) -> tuple[str, float]:
        left_s = sum(pin.size for pin in pending) / _BYTES_PER_S
        return f"Fetching {', '.join(pin.name for pin in pending)}", left_s

    absent = sorted({pin for pin in pins if not _unpacked(pin).exists()}, key=lambda pin: pin.name)
    if to_fetch := [pin for pin in absent if not debs.download_of(pin).exists()]:
        size_mb = max(1, round(sum(pin.size for pin in to_fetch) / 1e6))
        names = ", ".join(pin.name for pin in to_fetch)
        workers.progress.say(f"Fetching {size_mb} MB with pip, under their own licences: {names}.")
    workers.each(fetch, absent, 4, outlook)


def compose(folder: Path, pins: Iterable[Pin]) -> Path:
    """All in one tree, as pip would install them: nvcc finds its helpers in other wheels' files."""
    for pin in pins:
        trees.link_tree(_unpacked(pin), folder)
    return folder


def _unpacked(pin: Pin) -> Path:
    return cache_root() / "unpacked" / cache.key_of(pin.sha256)


def _download(requirement: str, host: Host, scratch: Path) -> Path:
    (scratch / "wanted.txt").write_text(f"{requirement}\n")
    words = ["download", "--no-deps", "--only-binary=:all:", "--no-input", *_FOR_DEBIAN]
    words += ["--requirement", str(scratch / "wanted.txt"), "--dest", str(scratch / "wheel")]
    name = requirement.split()[0]
    answer = host.run([*_pip(name, host), *words], timeout_s=None)
    files = list(scratch.glob("wheel/*.whl"))
    if answer.status == 0 and len(files) == 1:
        return files[0]
    if "DO NOT MATCH THE HASHES" in answer.stderr:
        problem = "its SHA-256 is not the locked one, so it was not used"
    else:
        problem = re.sub(r"//[^/\s]*@", "//", answer.complaint)
    raise TlslabError(
        f"pip cannot download {name}: {problem}. Check `pip config list`, or name another index "
        "in PIP_INDEX_URL or a folder of wheels in PIP_FIND_LINKS."
    )


def _pip(name: str, host: Host) -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if program := host.which("pip3") or host.which("pip"):
        return [program]
    raise TlslabError(
        f"{name} comes as a wheel, and pip is not installed. "
        "Run `sudo apt-get install python3-pip`."
    )


def _unpack(pin: Pin, into: Path) -> None:
    """Only plain files are made, so no entry can lead outside `into` by a link."""
    try:
        with zipfile.ZipFile(debs.download_of(pin)) as wheel:
            for member in wheel.infolist():
                name = PurePosixPath(member.filename)
                if name.is_absolute() or ".." in name.parts:
                    raise zipfile.BadZipFile(f"{member.filename!r} points outside the archive")
                if not member.is_dir():
                    target = trees.make_folder((into / name).parent) / name.name
                    with wheel.open(member) as content, target.open("xb") as file:
                        shutil.copyfileobj(content, file, 1 << 20)
                    target.chmod(trees.plain_mode(member.external_attr >> 16))
    except (zipfile.BadZipFile, FileExistsError) as error:
        raise TlslabError(f"Cannot unpack {pin.path}: {error}. Choose another version.") from None
