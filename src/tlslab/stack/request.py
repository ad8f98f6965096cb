"""What a stack is asked to hold, and whether the cache has it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tlslab.model.stack import Stack
from tlslab.stack import cache, store
from tlslab.stack.packages.lock import Lock, PackageList, Pin, Wanted
from tlslab.stack.recipe import BASE_PARTS, Part, select_parts


@dataclass(frozen=True)
class Request:
    parts: list[Part]
    tools: tuple[str, ...]
    mirror: str | None
    listed: PackageList

    @classmethod
    def of(
        cls,
        names: Iterable[str],
        recipe_folders: Iterable[Path] = (),
        tools: Iterable[str] = (),
        mirror: str | None = None,
    ) -> "Request":
        parts = select_parts([*BASE_PARTS, *names], recipe_folders)
        return cls(parts, tuple(tools), mirror, PackageList.shipped())

    @property
    def wanted(self) -> Wanted:
        return self.listed.wanted(self.parts, self.tools)

    def installed(self, lock: Lock) -> list[Pin]:
        return lock.closure(self.listed.to_run(self.parts) | self.listed.of_tools(self.tools))

    def cached(self, locked: bool = False) -> Stack | None:
        exact = store.recall(self.key(pinned=True))
        return exact if exact or locked else store.recall(self.key(pinned=False))

    def key(self, pinned: bool) -> str:
        """What a mirror chose holds for that mirror alone: a snapshot deserves a new try."""
        chooser = None if pinned else self.mirror or os.environ.get("TLSLAB_MIRROR", "")
        return cache.key_of(self._inputs, chooser)

    @cached_property
    def _inputs(self) -> object:
        lock = Lock.shipped()
        pins = [[pin.sha256 for pin in p] for p in (lock.pins(self.wanted), self.installed(lock))]
        return [[part.fingerprint for part in self.parts], sorted(self.wanted.packages), pins]
