import ast
import graphlib
import re
from pathlib import Path

import pytest

import agentrl_lab.tasks  # noqa: F401
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.envs.registry import ENVS

PACKAGE = Path(__file__).resolve().parents[1] / "agentrl_lab"
# A package may import only those before it.
ORDER = (
    "__init__ errors messages exercise utils algos tools data api lm rewards envs "
    "rollout runs "
    "base classic rl offline minimal tasks backends train course cli __main__"
).split()
MODULES = {".".join(p.relative_to(PACKAGE).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}


def imports(path):
    """The modules of ours that a file imports, also within its functions."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for name in (n.removeprefix("agentrl_lab.") for n in names if n.startswith("agentrl_lab.")):
            parent = name.rpartition(".")[0]
            options = name, f"{name}.__init__", parent, f"{parent}.__init__"
            # An old name that only the table of released paths serves is found in none of these.
            yield next(option for option in options if option in MODULES)


@pytest.mark.parametrize("module", MODULES)
def test_imports_point_one_way(module):
    level = ORDER.index(module.split(".")[0])
    assert [
        name for name in imports(MODULES[module]) if ORDER.index(name.split(".")[0]) > level
    ] == []


def test_no_modules_import_each_other():
    graph = {module: set(imports(path)) - {module} for module, path in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_shared_code_knows_no_task():
    names = {name for name, _ in GENERATED} | set(ENVS) - {"tools", "single_turn", "search", "code"}
    names -= {"instructions"}  # also a field of OpenAI's Responses API
    for module, path in MODULES.items():
        if re.match(r"tasks|course|cli\.(play|demo)|train\.pretrain", module):
            continue
        nodes = ast.walk(ast.parse(path.read_bytes()))
        assert not names & {n.value for n in nodes if isinstance(n, ast.Constant)}, module
        assert all(n == "tasks.__init__" for n in imports(path) if n.startswith("tasks.")), module
