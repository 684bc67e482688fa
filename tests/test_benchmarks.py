"""The benchmarks are too slow for the suite, so a renamed function would break them unseen."""

import ast
from pkgutil import resolve_name

import pytest
from helpers import ROOT


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda script: script.stem)
def test_what_it_imports_from_nasyolo_exists(script):
    imports = [node for node in ast.walk(ast.parse(script.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
    for node in (node for node in imports if node.module.startswith("nasyolo")):
        for alias in node.names:
            resolve_name(f"{node.module}.{alias.name}")  # raises if it is gone
