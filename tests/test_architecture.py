"""Imports point one way: down the list in docs/architecture.md."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pyg_gnn"
LEVELS = [
    {"__main__"},
    {"cli"},
    {"serving"},
    {"any_run"},
    {"sessions", "next_item", "nodes"},
    {"runs", "models"},
    {"training", "report"},
    {"loaders", "fused"},
    {"nn", "datasets"},
    {"data"},
    {"ops", "io"},
    {"storage", "settings"},
    {"data_check", "errors", "progress", "tasks", "__init__"},
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            dotted = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (parts[1] for parts in dotted if parts[0] == "pyg_gnn" and len(parts) > 1)


@pytest.mark.parametrize("part", sorted(LEVEL))
def test_imports_point_down(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert files
    wrong = [
        f"{path.name} imports {other}"
        for path in files
        for other in imported_parts(path)
        if other != part and LEVEL[other] <= LEVEL[part]
    ]
    assert not wrong


def test_every_part_has_a_level():
    assert {
        path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")
    } == set(LEVEL)


@pytest.mark.parametrize("part", ["runs", "report", "training"])
def test_the_shared_parts_name_no_task(part):
    for path in (PACKAGE / part).glob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        assert not texts & {"sessions", "nodes", "clicks", "buys", "edges"}, path.name
