"""The base of every record that users write, and the one place where a mistake is worded."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from tlslab.model.errors import InputError
from tlslab.model.files import read_toml
from tlslab.model.names import fold, pick, suggest
from tlslab.model.paths import typed_path


class _BadKeyError(ValueError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


class UserConfig(BaseModel):
    """Keys match in any letter case and punctuation, and in the singular for a list."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        return cls.spell_keys(data) if isinstance(data, dict) else data

    @classmethod
    def spell_keys(cls, data: Mapping[str, Any]) -> dict[str, Any]:
        """`data` under the fields' own names. A unit suffix may be left off: `duration`."""
        plain = {name.removesuffix("_s"): name for name in cls.model_fields}
        spellings = {fold(short).removesuffix("s"): name for short, name in plain.items()}
        spellings |= {fold(short): name for short, name in plain.items()}
        spellings |= {fold(name): name for name in cls.model_fields}
        spelled: dict[str, Any] = {}
        for key, value in data.items():
            name = spellings.get(fold(key))
            if name is None:
                raise _BadKeyError(key, f"unknown key. {suggest(key, plain)}")
            if name in spelled:
                raise _BadKeyError(key, "given twice, in two spellings. Remove one.")
            spelled[name] = value
        return spelled


W = TypeVar("W", bound=UserConfig)


def load(kind: type[W], path: Path, **defaults: Any) -> W:
    data = read_toml(path)
    given = {fold(key) for key in data}
    data |= {key: value for key, value in defaults.items() if fold(key) not in given}
    return validate(kind, data, lambda key: f"{path}: {key}", path.parent)


def validate(
    kind: type[W], data: Mapping[str, Any], place: Callable[[str], str], folder: Path = Path()
) -> W:
    """`place` names where a key came from; relative paths start from `folder`."""
    try:
        return kind.model_validate(dict(data), context=folder)
    except ValidationError as error:
        first = error.errors()[0]
    keys = [str(part) for part in first["loc"] if isinstance(part, str) and "[" not in part]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, _BadKeyError):
        keys.append(cause.key[:80])
    if cause is not None:
        problem = str(cause)
    elif first["type"] == "missing":
        problem = "missing. Add this key."
    else:
        problem = f"{first['msg'].replace('Input should', 'must')}, not {first['input']!r:.80}."
    where = place(".".join(key.removesuffix("_s") for key in keys)).removesuffix(": ")
    raise InputError(f"{where}: {problem}")


def _word(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}", text):
        raise ValueError(f"{text[:80]!r} must be one word of letters, digits and _ . + - only.")
    return text


def _one_line(text: str) -> str:
    # A byte that is no UTF-8 reaches us as half a character, which cannot be stored.
    return " ".join(text.encode(errors="replace").decode().split())


def one_of(what: str, *names: str) -> BeforeValidator:
    return BeforeValidator(lambda name: pick(str(name), {n: n for n in names}, what))


def _beside(path: Path, info: ValidationInfo) -> Path:
    if not str(path).isprintable():
        raise ValueError(f"{str(path)!r} holds a control character. Rename the file.")
    return (Path(info.context or "") / typed_path(path)).resolve()


#: Text that goes into a config or a command, and so can add no line and no word to it.
Word = Annotated[str, AfterValidator(_word)]
Sentence = Annotated[str, AfterValidator(_one_line)]
#: A path, relative to the file that names it.
RelativePath = Annotated[Path, AfterValidator(_beside)]
