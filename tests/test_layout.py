"""The source stays in small folders, with one meaning for each class name."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = [path.parent for path in ROOT.glob("*/py.typed")]
MODULES = [module for package in PACKAGES for module in package.rglob("*.py")]


def test_no_folder_holds_more_than_16_modules():
    assert len(PACKAGES) == 10
    sizes = Counter(module.parent for module in MODULES)
    assert [folder for folder, size in sizes.items() if size > 16] == []


def test_no_two_classes_share_a_name():
    nodes = [node for module in MODULES for node in ast.walk(ast.parse(module.read_text()))]
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
