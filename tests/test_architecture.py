"""The rules of docs/architecture.rst."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

from toys.node import Node

ROOT = Path(__file__).parents[1]


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in ROOT.glob("toys/**/*.py")}


def imports(module):
    """The modules of toys that one imports, anywhere in its code."""
    statements = ast.walk(ast.parse(MODULES[module].read_text("utf-8")))
    named = [(s.module, n.name) for s in statements if type(s) is ast.ImportFrom for n in s.names]
    found = {
        f"{source}.{name}" if f"{source}.{name}" in MODULES else source for source, name in named
    }
    return found & MODULES.keys()


def test_there_is_no_import_cycle():
    order = TopologicalSorter({module: imports(module) for module in MODULES}).static_order()
    assert set(order) == MODULES.keys()


def test_imports_point_down_the_floors():
    page = (ROOT / "docs" / "architecture.rst").read_text("utf-8")
    table = re.split(r"^=+ =+$", page, flags=re.MULTILINE)[2]
    floors = [re.findall(r"``(\w+)``", line.split("  ")[0]) for line in table.splitlines()]
    depth = {package: k for k, packages in enumerate(floors) for package in packages}
    upward = [
        (module, imported)
        for module in MODULES.keys() - {"toys"}
        for imported in imports(module)
        if depth[imported.split(".")[1]] < depth[module.split(".")[1]]
    ]
    assert upward == []


def test_only_the_operations_ask_for_a_nodes_type():
    def subclasses(kind):
        return {kind.__name__}.union(*map(subclasses, kind.__subclasses__()))

    nodes = subclasses(Node) - {"Node"}
    found = []
    for module, path in MODULES.items():
        tree = ast.parse(path.read_text("utf-8"))
        imports = [s for s in ast.walk(tree) if type(s) is ast.ImportFrom]
        of_others = {n.name for s in imports if not s.module.startswith("toys") for n in s.names}
        for each in () if module.startswith("toys.ops") else ast.walk(tree):
            code = ast.unparse(each) if isinstance(each, ast.Call | ast.Compare) else ""
            if code.startswith(("isinstance(", "type(")):
                found += [(module, n) for n in (nodes - of_others) & set(re.findall(r"\w+", code))]
    assert len(nodes) > 20 and found == []
