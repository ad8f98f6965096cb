"""Finding the classes that a folder defines, so that none has to be listed."""

import importlib
import inspect
import pkgutil
from typing import Any


def instances_in(package: str, base: type[Any]) -> list[Any]:
    """One of each concrete subclass of `base`, in the order of their files' names."""
    files = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = [importlib.import_module(f"{package}.{f.name}") for f in files if f.name != "base"]
    return [
        found()
        for module in modules
        for _, found in inspect.getmembers(module, inspect.isclass)
        if issubclass(found, base) and found.__module__ == module.__name__
    ]
