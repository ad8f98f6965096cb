"""A study: the matrix asked for, and how to measure it. A file and the flags share these keys."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from tlslab.model.catalogue import Catalogue
from tlslab.model.cell import FactorValue
from tlslab.model.errors import InputError
from tlslab.model.files import read_toml
from tlslab.model.names import fold, pick
from tlslab.model.paths import typed_path
from tlslab.model.primitive import OPERATIONS, PRIMITIVES, SIZED, operations_of
from tlslab.model.quantities import (
    Listed,
    Numbers,
    Portion,
    Seconds,
    Share,
    Whole,
    address,
    core_counts,
    offered_rates,
    sizes_bytes,
)
from tlslab.model.scenario import (
    BUILT_IN,
    NO_BACKEND,
    Algorithm,
    Backend,
    Chain,
    RequestPath,
    Requests,
    ResponseBytes,
    Sentence,
    one_of,
)
from tlslab.model.user_config import RelativePath, UserConfig, validate

MAX_TRIALS = 100_000
MAX_CONNECTIONS = 100_000
#: An old side against a new one needs this many rounds to show a loss of a fifth on a noisy host.
_REPEATS_TO_COMPARE = 12
SERVERS = ("haproxy", "nginx", "rustls")
GENERATORS = ("tlsload", "wrk", "wrk2", "k6")

Server = Annotated[str, one_of("server", *SERVERS)]
Generator = Annotated[str, one_of("generator", *GENERATORS)]


def _scenario(name: str, info: ValidationInfo) -> str:
    return Catalogue().scenario_reference(name, Path(info.context or ""))


def _engine(name: str, info: ValidationInfo) -> str:
    return Catalogue().engine_reference(name, Path(info.context or ""))


def _stack(name: str, info: ValidationInfo) -> str:
    path = Path(info.context or "") / typed_path(name)
    return str(path.resolve()) if name != "default" and path.exists() else name


def _server_name(text: str) -> str:
    name = text.strip().removesuffix(".")
    if len(name) > 253 or not re.fullmatch(r"(?![\d.]+$)[\w-]{1,63}(\.[\w-]{1,63})*", name, re.A):
        raise ValueError(f"{text[:80]!r} must be a host's name, such as www.example.com.")
    return name


def _unless_auto(value: Any) -> Any:
    return None if isinstance(value, str) and fold(value) == "auto" else value


_Auto = BeforeValidator(_unless_auto)
_OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_Sizes = BeforeValidator(sizes_bytes)
_Operation = Annotated[str, one_of("operation", *OPERATIONS)]
_Workers = Annotated[str, one_of("kind of workers", "threads", "processes")]


class Study(UserConfig):
    """See docs/studies.md for each key. `load_study` makes one from a file and from settings."""

    title: Sentence | None = None
    #: Names, or absolute paths of the user's own files. None: the four main ones, unless there
    #: are `algorithms`.
    scenarios: Annotated[tuple[Annotated[str, AfterValidator(_scenario)], ...], Listed] | None = (
        None
    )
    #: None: for each scenario, the first engine that can serve it.
    engines: Annotated[tuple[Annotated[str, AfterValidator(_engine)], ...], Listed] | None = None
    servers: Annotated[tuple[Server, ...], Listed] = ("haproxy",)
    generators: Annotated[tuple[Generator, ...], Listed] = ("tlsload",)
    #: None: 1, 2, 4, … and all of them.
    cores: Annotated[
        Annotated[tuple[int | str, ...], BeforeValidator(core_counts)] | None, _Auto
    ] = None
    threads_per_core: Annotated[tuple[Annotated[Whole, Field(ge=1, le=8)], ...], Numbers] = (1,)
    chains: Annotated[tuple[Chain, ...], Listed] | None = None
    rates: Annotated[tuple[FactorValue, ...], BeforeValidator(offered_rates)] = ("peak",)
    #: By engine and option, the values to sweep.
    options: dict[
        str, dict[str, Annotated[tuple[FactorValue, ...], _OneOrMore, Field(min_length=1)]]
    ] = {}
    stacks: Annotated[tuple[Annotated[str, AfterValidator(_stack)], ...], Listed] = ("default",)

    #: Workloads to sweep. None: as each scenario has it.
    resumed: Annotated[tuple[Portion, ...], Numbers] | None = None
    requests: Annotated[tuple[Requests, ...], Numbers] | None = None
    response_bytes: Annotated[tuple[ResponseBytes, ...], _Sizes] | None = None
    backends: Annotated[tuple[Backend, ...], Listed] | None = None
    path: RequestPath | None = None
    backend_cores: Annotated[Whole, Field(ge=1, le=1024)] = 1

    #: Primitives to time without a network.
    algorithms: Annotated[tuple[Algorithm, ...], Listed] | None = None
    #: None: all that each algorithm has.
    operations: Annotated[tuple[_Operation, ...], Listed] | None = None
    #: None: from 32 bytes to 4 MiB.
    sizes: Annotated[tuple[Annotated[int, Field(ge=32, le=4 << 20)], ...], _Sizes] | None = None
    #: Asynchronous jobs a worker. None: 1 and 64 on an engine that pauses, otherwise 0.
    depths: Annotated[tuple[Annotated[Whole, Field(ge=0, le=4096)], ...], Numbers] | None = None
    workers: Annotated[tuple[_Workers, ...], Listed] = ("threads",)

    duration_s: Annotated[Seconds, Field(ge=0.1, le=3600)] = 2.0
    warmup_s: Annotated[Seconds, Field(ge=0, le=600)] = 0.3
    max_warmup_s: Annotated[Seconds, Field(ge=0, le=600)] = 3.0
    repeats: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 5
    precision: Annotated[Share, Field(gt=0)] | None = None
    time_budget_s: Annotated[Seconds, Field(gt=0)] = 600.0
    knee_points: Annotated[Whole, Field(ge=0, le=16)] = 0
    seed: Annotated[Whole, Field(ge=0, lt=2**32)] | None = None

    #: None: found for each cell.
    connections: Annotated[Annotated[Whole, Field(ge=1, le=MAX_CONNECTIONS)] | None, _Auto] = None
    load_cores: Annotated[Annotated[Whole, Field(ge=1)] | None, _Auto] = None
    arrivals: Annotated[str, one_of("kind of arrivals", "constant", "poisson")] = "constant"
    #: None: "sample", but "all" against a target.
    verify: Annotated[Literal["sample", "all"], one_of("choice", "sample", "all")] | None = None
    batch_wakeups: bool = False
    timeout_s: Annotated[Seconds, Field(ge=0.1, le=600)] = 5.0
    max_p99_s: Annotated[Seconds, Field(gt=0)] | None = None
    max_error_share: Share = 0.001

    runtime: Annotated[str, one_of("runtime", "auto", "docker", "local")] = "auto"
    #: By server. Each of several gives cells of its own.
    templates: dict[
        Server, Annotated[tuple[RelativePath, ...], _OneOrMore, Field(min_length=1)]
    ] = {}
    target: Annotated[str, AfterValidator(address)] | None = None
    #: The name in the hello and the request. None: the target's own, unless it is an address.
    server_name: Annotated[str, AfterValidator(_server_name)] | None = None
    lab: RelativePath | None = None
    force: bool = False
    locked: bool = False
    price_per_hour: Annotated[float, Field(gt=0)] | None = None
    target_rate: Annotated[float, Field(ge=1, le=1e12)] | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if "highest" in self.rates and self.max_p99_s is None:
            raise ValueError('the rate "highest" needs an objective. Add max_p99 = "20ms".')
        if "rustls" in self.templates:
            raise ValueError("rustls has no config, so it takes no template. Leave it out.")
        if self.templates and not self.target and not self.templates.keys() & set(self.servers):
            server = next(iter(self.templates))
            raise ValueError(
                f"a template is for {server}, which is not measured. Add --server {server}."
            )
        if self.server_name and not self.target:
            raise ValueError("a server name is for a server of your own. Add --target HOST:PORT.")
        if len(set(self.backends or ()) - {NO_BACKEND, BUILT_IN}) > 1:
            raise ValueError("a study has one service of yours. Make a study for each.")
        for key in ("operations", "sizes", "depths", "workers"):
            if not self.algorithms and getattr(self, key) != Study.model_fields[key].default:
                raise ValueError(f'{key} are for primitives. Add algorithms = ["RSA-2048"].')
        timed = {o for a in self.algorithms or () for o in operations_of(a, self.operations)}
        if self.algorithms and not timed:
            raise ValueError(
                f"{self.algorithms[0]} has no operation {' or '.join(self.operations or ())}. "
                f"Name {' or '.join(PRIMITIVES[self.algorithms[0]])}."
            )
        if self.sizes and not timed & set(SIZED):
            raise ValueError("sizes are for digests and ciphers. Name one, such as SHA2-256.")
        if self.target:
            plain = Study.model_construct()
            for key in (
                "engines",
                "servers",
                "cores",
                "chains",
                "options",
                "templates",
                "lab",
                "backends",
                "algorithms",
            ):
                if getattr(self, key) != getattr(plain, key):
                    raise ValueError(f"a target is measured as it runs, so leave out {key}.")
            if not self.scenarios:
                raise ValueError("a target needs a scenario. Name the one that it negotiates.")
        return self


def load_study(source: Path | str | None = None, **settings: Any) -> Study:
    """Reads a study file or a ready-made study by name. `settings` win over the file.

    Raises InputError, which names the file, the key and the nearest valid name.
    """
    written: dict[str, Any] = {}
    path = Catalogue().study_path(source) if source is not None else None
    try:
        given = Study.spell_keys({k: v for k, v in settings.items() if v is not None})
    except ValueError as error:
        raise InputError(f"settings: {error}") from None
    if path:
        if not (written := read_toml(path)):
            raise InputError(f'{path}: holds no setting. Add one, such as scenarios = ["rsa2k"].')
        # Paths in the file start from its folder, and those of flags from the current one.
        written = _resolved(written, path, given)

    def place(key: str) -> str:
        first = key.partition(".")[0]
        if path and first not in {name.removesuffix("_s") for name in given}:
            return f"{path}: {key}"
        return _FLAGS.get(first, "--" + first.replace("_", "-")) if first else "study"

    if "max_p99_s" in written | given and "rates" not in written | given:
        given["rates"] = ["peak", "highest"]
    study = validate(Study, written | given, place)
    sides = max(map(len, [study.stacks, *study.templates.values()]))
    if sides > 1 and "repeats" not in study.model_fields_set:
        study = study.model_copy(update={"repeats": _REPEATS_TO_COMPARE})
    return study.model_copy(update={"options": _checked_options(study, place("options"))})


_FLAGS = {"scenarios": "scenario", "algorithms": "algorithm", "response_bytes": "--response"} | {
    f"{name}s": f"--{name}"
    for name in (
        "engine",
        "server",
        "generator",
        "chain",
        "rate",
        "option",
        "stack",
        "template",
        "backend",
        "operation",
        "size",
        "depth",
    )
}


class _Keys(Study):
    """A study file by itself: flags may yet supply what its settings need of each other."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        return self


def _resolved(data: dict[str, Any], path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    keys = validate(_Keys, data, lambda key: f"{path}: {key}", path.parent)
    return {key: getattr(keys, key) for key in keys.model_fields_set if key not in given}


def _checked_options(study: Study, place: str) -> dict[str, dict[str, tuple[FactorValue, ...]]]:
    engines = {engine.name: engine for engine in map(Catalogue().engine, study.engines or ())}
    keyed = [o.get(n, ()) for o in study.options.values() for n in o if fold(n) == "keyengine"]
    behind = {fold(str(name)) for names in keyed for name in names}
    engines = {n: e for n, e in Catalogue().engines.items() if fold(n) in behind} | engines
    checked: dict[str, dict[str, tuple[FactorValue, ...]]] = {}
    for engine_name, options in study.options.items():
        key = engine_name
        try:
            engine = pick(engine_name, engines, "engine in this study")
            for name, values in options.items():
                key = f"{engine_name}.{name}"
                name = pick(name, {known: known for known in engine.options}, "option")
                accepted = dict.fromkeys(map(engine.options[name].accept, values))
                checked.setdefault(engine.name, {})[name] = tuple(accepted)
        except ValueError as error:
            raise InputError(f"{place}: {key[:80]}: {error}") from None
    return checked
