import ast
from pathlib import Path

import tlslab

PACKAGE = Path(tlslab.__file__).parent
LAYERS = [
    {"model"},
    {"stack", "hosts"},
    {"servers", "generators"},
    {"analysis"},
    {"plan"},
    {"measure"},
    {"report", "infra"},
    {"importing"},
    {"api"},
    {"cli"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if part in LEVEL else ():
            if isinstance(node, ast.Import):
                yield from ((path, part, name.name) for name in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, part, node.module or ""


def test_a_part_imports_only_from_parts_below_or_beside_it():
    upward = [
        (path.name, module)
        for path, part, module in imports()
        if module.startswith("tlslab.") and LEVEL[module.split(".")[1]] > LEVEL[part]
    ]
    assert upward == []


def test_only_the_hosts_layer_starts_processes():
    assert {part for _, part, module in imports() if module == "subprocess"} == {"hosts"}
