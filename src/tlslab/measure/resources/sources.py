"""Where a module or a generator comes from: the stack, or the user's own files."""

import os
from functools import cache
from pathlib import Path

from tlslab.generators.base import Generator
from tlslab.hosts.host import LocalHost
from tlslab.model.engine import Engine, Module
from tlslab.model.paths import typed_path
from tlslab.plan.setup import Setup, recipe_folders
from tlslab.stack.recipe import known_parts

_IN_DEBIAN_STACK = ("tlsload", "wrk")


def outside_path(module: Module) -> Path | None:
    """The user's own file for this module, if they name one."""
    named = os.environ.get(module.setting or "")
    return typed_path(named).absolute() if named else module.path


def uses_nix() -> bool:
    return bool(os.environ.get("TLSLAB_FLAKE"))


def parts_to_build(setup: Setup, engine: Engine) -> list[str]:
    """Nix packages some parts, such as oqs-provider, for which there is no recipe."""
    from_nix = uses_nix() and not (engine.module and outside_path(engine.module))
    known = engine.parts if from_nix else _recipes(tuple(recipe_folders(setup)))
    return [part for part in engine.parts if part in known]


@cache
def _recipes(folders: tuple[Path, ...]) -> tuple[str, ...]:
    return tuple(known_parts(folders))


def generator_source(generator: Generator) -> str | None:
    """Where a run on the default stack would get it."""
    in_stack = uses_nix() or generator.name in _IN_DEBIAN_STACK
    return "in the stack" if in_stack else LocalHost().which(generator.name)


def missing_generator(generator: Generator) -> str:
    return f"{generator.name} is neither in the stack nor on PATH. {generator.how_to_get}".strip()


def missing_module(engine: Engine) -> str:
    assert engine.module
    remedy = (
        engine.module.how_to_get or f"Build a stack with `tlslab build --engine {engine.name}`."
    )
    return f"the stack does not hold the {engine.module.name} module. {remedy}"
