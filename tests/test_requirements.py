import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
OPTIONAL = {"ray", "vllm", "verl", "reasoning_gym", "websockets"}
OPTIONAL |= {"program", "remote", "tester", "wit_world"}  # within the sandbox


def by_name(lines):
    found = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return {canonicalize_name(each.name): each.specifier for each in found}


PINS = by_name((ROOT / "requirements" / "base.txt").read_text(encoding="utf-8").splitlines())


def test_the_wheel_states_a_range_around_every_pin():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    ranges = by_name(project["dependencies"])
    assert ranges.keys() == PINS.keys()
    for name, (pin,) in PINS.items():
        assert (
            pin.operator == "==" and pin.version in ranges[name] and "==" not in str(ranges[name])
        )


def test_all_that_the_package_imports_is_pinned():
    imported = set()
    for path in (ROOT / "agentrl_lab").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    for module in imported - sys.stdlib_module_names - OPTIONAL - {"agentrl_lab"}:
        assert PINS.keys() & set(map(canonicalize_name, [module, *owners[module]])), module
