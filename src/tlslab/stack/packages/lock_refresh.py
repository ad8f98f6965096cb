"""Pinning the versions that the mirror has today."""

from tlslab.hosts.host import Host
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.progress import Progress
from tlslab.stack import cache
from tlslab.stack.packages import wheels
from tlslab.stack.packages.fetching import resolve
from tlslab.stack.packages.lock import Lock, PackageList, lock_path
from tlslab.stack.packages.mirror_search import find_mirror
from tlslab.stack.recipe import known_parts
from tlslab.stack.workers import Workers


def refresh_lock(host: Host, progress: Progress, mirror: str | None = None) -> list[str]:
    """Pins what every shipped recipe and tool set needs today, and tells what changed."""
    listed = PackageList.shipped()
    wanted = listed.wanted(list(known_parts().values()), listed.tools)
    try:
        old = Lock.shipped()
    except InputError:
        old = Lock(packages={}, sources={})
    try:
        with cache.writing():
            new = resolve(find_mirror(host, mirror), wanted, Workers(progress))
            new.wheels = wheels.resolve(wanted.wheels, host, Workers(progress))
    finally:
        progress.finish()
    try:
        new.write(lock_path())
    except OSError as error:
        raise TlslabError(
            f"Cannot write {lock_path()}: {error.strerror}. Refresh the lock in a checkout."
        ) from None
    changes = []
    for kind, was, now in (
        ("", old.packages, new.packages),
        ("source ", old.sources, new.sources),
        ("wheel ", old.wheels, new.wheels),
    ):
        for name in sorted({*was, *now}):
            before, after = (p[name].version if name in p else "none" for p in (was, now))
            if before != after:
                changes.append(f"{kind}{name}: {before} -> {after}")
    return changes
