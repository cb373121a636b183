"""The text of an exercise's stub and solution, both cut from the package's own source."""

import ast
import sys

from agentrl_lab.course.catalogue import PACKAGE, Exercise

HEADER = '''"""Exercise {name}, from notebooks/{notebook}.ipynb.

Check it:  pytest labs/{lab} -k {name}
Stuck?     agentrl-lab hint {name}
"""
'''
BUILD_HEADER = """
This build is from notebooks/{notebook}.ipynb. Each stage is graded alone.

Check it:  pytest labs/{lab} -k {stem}
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""
STUB_BODY = "    raise NotImplementedError  # Replace this line with your code.\n"


def stub_text(exercise: Exercise) -> str:
    return _build(exercise, solved=False) if exercise.is_stage else _parts(exercise)[0] + STUB_BODY


def solution_text(exercise: Exercise) -> str:
    return _build(exercise, solved=True) if exercise.is_stage else "".join(_parts(exercise))


def _build(exercise: Exercise, *, solved: bool) -> str:
    """A build's whole source without its marks, and unless it is solved, without its bodies."""
    source = exercise.source.read_text(encoding="utf-8")
    lines, statements = source.splitlines(keepends=True), ast.parse(source).body
    for function in reversed([node for node in statements if isinstance(node, ast.FunctionDef)]):
        if not solved:
            lines[function.body[0].end_lineno : function.end_lineno] = [STUB_BODY]
        del lines[function.decorator_list[0].lineno - 1]
    lines.remove("from agentrl_lab.exercise import exercise\n")
    lines.insert(
        (statements[0].end_lineno or 1) - 1,
        BUILD_HEADER.format(**vars(exercise), stem=exercise.stem),
    )
    return "".join(lines)


def _parts(exercise: Exercise) -> tuple[str, str]:
    """Everything up to the end of the function's docstring, and its body."""
    source = exercise.source.read_text(encoding="utf-8")
    module, lines = ast.parse(source), source.splitlines(keepends=True)
    functions = (node for node in module.body if isinstance(node, ast.FunctionDef))
    function = next(node for node in functions if node.name == exercise.name)
    docstring_end = function.body[0].end_lineno
    top = "\n".join([HEADER.format(**vars(exercise)), *_imports(exercise, module, function)])
    signature = "".join(lines[function.lineno - 1 : docstring_end])
    return f"{top}\n\n{signature}", "".join(lines[docstring_end : function.end_lineno])


def _imports(exercise: Exercise, module: ast.Module, function: ast.FunctionDef) -> list[str]:
    """Import lines for the names that the function uses, in the usual three groups."""
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    used -= {"exercise", function.name}
    home = ".".join(exercise.source.relative_to(PACKAGE.parent).with_suffix("").parts)
    # Most solutions with tensors want torch, even where the reference does without.
    plain = {"torch": "import torch"} if "Tensor" in used else {}
    taken: dict[str, list[str]] = {}
    for node in module.body:
        match node:
            case ast.Import(names=[alias]) if (alias.asname or alias.name) in used:
                plain[alias.name] = ast.unparse(node)
            case ast.ImportFrom(module=str(origin)):
                if names := [alias.name for alias in node.names if alias.name in used]:
                    taken[origin] = names
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)])
            ) if name in used:
                taken.setdefault(home, []).append(name)

    lines = sorted(plain.items())
    for origin, names in sorted(taken.items()):
        # Constants, then classes, then functions, as isort has it.
        names.sort(key=lambda name: (not name.isupper(), name[0].islower(), name.lower()))
        lines.append((origin, f"from {origin} import {', '.join(names)}"))
    groups = ["", "", ""]
    for origin, line in lines:
        package = origin.split(".")[0]
        group = 0 if package in sys.stdlib_module_names else 2 if package == PACKAGE.name else 1
        groups[group] += line + "\n"
    return [group for group in groups if group]
