"""Rendering configs, from the shipped templates or from the user's own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from tlslab.hosts.confined import OverLimitError, confined
from tlslab.model.algorithms import GROUPS
from tlslab.model.errors import InputError
from tlslab.model.files import MAX_FILE_BYTES
from tlslab.model.names import suggest
from tlslab.model.paths import data_root

MAX_CPU_S = 0.75
MAX_MEMORY_BYTES = 48 << 20

_FOLDERS = [Path(__file__).parent, *sorted(data_root().glob("servers/*/"))]
_ENVIRONMENT = SandboxedEnvironment(
    loader=jinja2.FileSystemLoader(_FOLDERS),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.globals["code_points"] = {name: f"{g.code_point:#06x}" for name, g in GROUPS.items()}


def shipped_path(name: str) -> Path:
    return next(folder / name for folder in _FOLDERS if (folder / name).is_file())


def render(name: str, variables: Mapping[str, Any]) -> str:
    return _ENVIRONMENT.get_template(name).render(variables)


def render_own(text: str, variables: Mapping[str, Any], place: str, folder: Path) -> str:
    """A user's template, which may extend one in `folder` or a shipped one.

    Mistakes are told as being at `place`.
    """
    environment = _ENVIRONMENT.overlay(loader=jinja2.FileSystemLoader([folder, *_FOLDERS]))
    try:
        return confined(
            lambda: _render_own(environment, text, variables, place), MAX_CPU_S, MAX_MEMORY_BYTES
        )
    except OverLimitError:
        raise InputError(
            f"{place}: it needs more than the limit of {MAX_CPU_S:g} s and "
            f"{MAX_MEMORY_BYTES >> 20} MiB to render. Shorten its loops and repetitions."
        ) from None


def _render_own(
    environment: jinja2.Environment, text: str, variables: Mapping[str, Any], place: str
) -> str:
    try:
        config = environment.from_string(text).render(variables)
        if len(config.encode()) <= MAX_FILE_BYTES:
            return config
        problem = f"its config is over the limit of {MAX_FILE_BYTES >> 20} MiB. Shorten it."
    except jinja2.TemplateSyntaxError as error:
        problem = f"line {error.lineno}: {error.message} Correct the template's Jinja2 syntax."
    except jinja2.TemplateNotFound as error:
        shipped = environment.list_templates(["j2"])
        problem = f"no template {error.name!r} to extend. {suggest(str(error.name), shipped)}"
    except jinja2.UndefinedError as error:
        problem = f"{error.message}. {suggest(str(error.message).split()[0], variables)}"
    except RecursionError:
        problem = "it is nested too deeply, or calls itself without end. Correct the template."
    except MemoryError:
        raise
    except Exception as error:  # a template is a program, and can fail in any way
        problem = f"{error}. Correct the template."
    raise InputError(f"{place}: {problem}")
