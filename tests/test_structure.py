"""The import graph of the package has no cycle, and only the registries import by string."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import restabench

PACKAGE_DIRECTORY = Path(restabench.__file__).parent
DYNAMIC_IMPORT_FUNCTIONS = {"import_module", "resolve_name", "__import__"}
# `models/custom` imports the module that a user's model card names.
DYNAMIC_IMPORT_DIRECTORIES = ("registries", "models/custom")


def parse_modules(package_directory):
    return {path: ast.parse(path.read_bytes()) for path in package_directory.rglob("*.py")}


def build_import_graph(package_directory):
    """Map each module to those that it imports: at the top level, in functions or for typing."""
    trees, packages = {}, {}
    for path, tree in parse_modules(package_directory).items():
        parts = path.relative_to(package_directory.parent).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        trees[module], packages[module] = tree, ".".join(parts[:-1])
    graph = {}
    for module, tree in trees.items():
        imported = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), packages[module])
                members = [f"{source}.{alias.name}" for alias in node.names]
                imported.update(member if member in trees else source for member in members)
        graph[module] = imported & trees.keys()
    return graph


def find_cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def uses_dynamic_import(tree):
    identifiers = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                identifiers.add(name)
    return not DYNAMIC_IMPORT_FUNCTIONS.isdisjoint(identifiers)


def test_package_has_no_import_cycle():
    graph = build_import_graph(PACKAGE_DIRECTORY)
    assert "restabench.evaluate.evaluator" in graph["restabench.api.scoring"]
    assert find_cycle(graph) is None


@pytest.mark.parametrize(
    "statement", ["import package.a", "from package import a", "from .a import value"]
)
def test_cycle_through_function_import_is_detected(statement, tmp_path):
    (directory := tmp_path / "package").mkdir()
    (directory / "a.py").write_text("from package.b import load")
    (directory / "b.py").write_text(f"def load():\n    {statement}")
    assert set(find_cycle(build_import_graph(directory))) == {"package.a", "package.b"}


def test_only_registries_import_by_string():
    paths = [
        path.relative_to(PACKAGE_DIRECTORY)
        for path, tree in parse_modules(PACKAGE_DIRECTORY).items()
        if uses_dynamic_import(tree)
    ]
    assert Path("registries/lazy.py") in paths
    assert [p for p in paths if not any(map(p.is_relative_to, DYNAMIC_IMPORT_DIRECTORIES))] == []
