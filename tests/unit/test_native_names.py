"""Tables that cannot read scenarios/algorithms or Cargo.lock are held against them here."""

import re
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def toml(path):
    return tomllib.loads((CHECKOUT / path).read_text())


def test_the_tracer_names_every_group_and_signature():
    defined = toml("scenarios/algorithms/groups.toml") | toml(
        "scenarios/algorithms/signatures.toml"
    )
    rows = re.findall(r"\.names = \{(.*?)\}", (CHECKOUT / "native/trace/names.c").read_text())
    assert sorted(re.findall(r'"(.*?)"', row) for row in rows) == sorted(
        table.get("parts", [name]) for name, table in defined.items()
    )


def test_the_liboqs_part_has_the_version_of_liboqs():
    (crate,) = (p for p in toml("Cargo.lock")["package"] if p["name"] == "oqs-sys")
    assert crate["version"].endswith(f"+liboqs-{toml('engines/liboqs/recipe.toml')['version']}")
