"""The cache's discipline. An entry is made in scratch space and renamed, so it is whole or absent.

debs/SHA256        downloads             parts/NAME-KEY   what a recipe installed
unpacked/SHA256    one package's files   work/NAME-KEY    Rust parts' incremental builds
roots/KEY          build roots           requests/KEY     the digest that a request led to
stacks/DIGEST      stacks                cargo/, logs/, locks/, scratch/
"""

import contextlib
import fcntl
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tlslab.model.errors import TlslabError
from tlslab.model.paths import cache_root

#: Part of every key. Raise it when the same inputs would now give other files.
LAYOUT = 1


def folder(name: str) -> Path:
    path = cache_root() / name
    path.mkdir(parents=True, exist_ok=True)
    return path


def key_of(*inputs: object) -> str:
    return hashlib.sha256(json.dumps([LAYOUT, *inputs], sort_keys=True).encode()).hexdigest()[:32]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def writing(alone: bool = False) -> Iterator[None]:
    """Held by whoever changes the cache. One who finds it free clears what killed builds left."""
    try:
        with (folder("locks") / "cache").open("a") as lock:
            if _try_lock(lock.fileno()):
                remove(folder("scratch"))
            elif alone:
                raise TlslabError("A build is using the cache. Try again when it has ended.")
            if not alone:
                fcntl.flock(lock, fcntl.LOCK_SH)
            yield
    except OSError as error:
        raise TlslabError(
            f"Cannot write the cache at {cache_root()}: {error}. Free some space with "
            "`tlslab stack prune`, or point XDG_CACHE_HOME at another folder."
        ) from None


@contextlib.contextmanager
def turn(name: str, wait: Callable[[], None]) -> Iterator[None]:
    """One process at a time, calling `wait` until it is this one. A killed holder lets go."""
    with (folder("locks") / name).open("a") as lock:
        while not _try_lock(lock.fileno()):
            wait()
        yield


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(dir=folder("scratch")))
    try:
        yield path
    finally:
        remove(path)


def publish(made: Path, entry: Path) -> None:
    """An entry's name fixes its content, so it does not matter who gets there first."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    try:
        made.rename(entry)
    except OSError:
        if not entry.exists():
            raise


def discard(entry: Path) -> None:
    with scratch() as bin_:
        entry.rename(bin_ / "entry")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
