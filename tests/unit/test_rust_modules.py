"""No file of a crate uses, however indirectly, a file that uses it.

The files in a folder may use what the folder's own module defines, such as a trait to implement.
"""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
ROOTS = sorted(
    str(root.relative_to(CHECKOUT))
    for top in ("engines", "loadgen", "native", "servers")
    for name in ("lib.rs", "main.rs")
    for root in (CHECKOUT / top).rglob(name)
    if "src" in root.relative_to(CHECKOUT).parts
)


def modules(file, name=("crate",)):
    """The code of each module by its path, without comments, strings, exported macros and tests."""
    code = re.sub(r"""'"'|"(\\.|[^"\\])*"|//[^\n]*""", "", file.read_text(), flags=re.S)
    code = re.sub(r"#\[macro_export\].*?\n}|#\[cfg\(test\)\].*", "", code, flags=re.S)
    found = {name: code}
    folder = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    for child in re.findall(r"\bmod (\w+);", code):
        plain = folder / f"{child}.rs"
        found |= modules(plain if plain.exists() else folder / child / "mod.rs", (*name, child))
    return found


def paths(code):
    """Every path with `::` in it, with the braces of `use` multiplied out."""

    def spread(match):
        return ",".join(match[1] + item.strip() for item in match[2].split(",") if item.strip())

    count = 1
    while count:
        code, count = re.subn(r"((?:\w+::)+)\{([^{}]*)\}", spread, code)
    return [tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)+", code)]


def home(code, name, path):
    """The module that defines what `path` names in the module `name`, through any re-export."""
    if path[0] != "crate":
        ups = path.count("super")
        path = name[: len(name) - ups] + tuple(part for part in path[ups:] if part != "self")
    module = max((path[:n] for n in range(len(path) + 1) if path[:n] in code), key=len)
    if module != name:
        for used in paths("".join(re.findall(r"\buse [^;]*;", code[module]))):
            if used[-1:] == path[len(module) :][:1] and used[-1] != "self":
                return home(code, module, used)
    return module


def circle(root):
    code, imports = modules(root), {}
    for name in code:
        own = {name[:n] for n in range(2, len(name))} | {name}
        imports[name] = {home(code, name, path) for path in paths(code[name])} - own
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return " <- ".join("::".join(name) for name in error.args[1])
    return None


@pytest.mark.parametrize("root", ROOTS)
def test_no_modules_import_each_other(root):
    assert circle(CHECKOUT / root) is None


@pytest.mark.parametrize(
    "line", ["use crate::{b::{self, B}};", "use super::b::B;", "fn f() { crate::b::f() }"]
)
def test_a_circle_is_found_however_it_is_spelt(tmp_path, line):
    (tmp_path / "lib.rs").write_text("mod a; mod b; pub use a::A;")
    (tmp_path / "a.rs").write_text(line)
    (tmp_path / "b.rs").write_text("// See crate::a::A.")
    assert circle(tmp_path / "lib.rs") is None
    (tmp_path / "b.rs").write_text("use crate::A;")
    assert "crate::b" in circle(tmp_path / "lib.rs")
