"""The command line that asks for a study, whichever way it was written."""

import json
import shlex
from typing import Any

from tlslab.model.quantities import numbers
from tlslab.model.study import Study

#: The keys that have a flag of their own. Any other is given with --set.
FLAGS = {
    "engines": "--engine",
    "servers": "--server",
    "generators": "--generator",
    "cores": "--cores",
    "chains": "--chain",
    "rates": "--rate",
    "duration_s": "--duration",
    "warmup_s": "--warmup",
    "timeout_s": "--timeout",
    "server_name": "--server-name",
    "path": "--path",
    "repeats": "--repeats",
    "connections": "--connections",
    "precision": "--precision",
    "verify": "--verify",
    "runtime": "--runtime",
    "target": "--target",
    "lab": "--lab",
    "resumed": "--resumed",
    "requests": "--requests",
    "response_bytes": "--response",
    "backends": "--backend",
}
_SPEED_FLAGS = {
    **{key: FLAGS[key] for key in ("engines", "cores", "duration_s", "repeats", "precision")},
    **{key: FLAGS[key] for key in ("warmup_s", "timeout_s")},
    **{key: f"--{key.removesuffix('s')}" for key in ("operations", "sizes", "depths")},
    **{key: f"--{key}" for key in ("workers", "runtime", "lab")},
}


def command_for(study: Study) -> str:
    """Without the seed, which a run adds."""
    settings = study.model_dump(mode="json", exclude_defaults=True, exclude={"seed"})
    if "repeats" in study.model_fields_set:  # its default depends on the other settings
        settings["repeats"] = study.repeats
    if study.max_p99_s:  # by itself it would add a rate
        settings["rates"] = list(study.rates)
    if study.algorithms and not (study.scenarios or study.templates):
        words, flags = ["tlslab", "speed", *settings.pop("algorithms")], _SPEED_FLAGS
    else:
        words, flags = ["tlslab", "run", *settings.pop("scenarios", ())], FLAGS
    for key, value in settings.items():
        text = _text(value)
        text += "s" * key.endswith("_s")
        if key == "options":
            for engine, options in value.items():
                for name, values in options.items():
                    words += [
                        w for one in values for w in ("--option", f"{engine}.{name}={_text(one)}")
                    ]
        elif key == "templates":
            words += [
                w
                for server, paths in value.items()
                for p in paths
                for w in ("--template", f"{server}={p}")
            ]
        elif key == "stacks" or (key == "engines" and "/" in _text(value)):
            words += [w for one in value for w in (f"--{key.removesuffix('s')}", one)]
        elif key in flags:
            words += [flags[key], text]
        else:
            words += ["--set", f"{key.removesuffix('_s')}={text}"]
    return shlex.join(words)


def _text(value: Any) -> str:
    if isinstance(value, list):
        words = list(map(_text, value))
        try:
            numbers(",".join(words))
        except ValueError:  # 50,100 could be one number
            return ", ".join(words)
        return ",".join(words)
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").removesuffix(".")
    return value if isinstance(value, str) else json.dumps(value)
