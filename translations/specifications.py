"""Show each exercise's specification in its lesson, for a reader who cannot use the stub's."""

import ast
import re
import textwrap

import nbformat
from nbformat import NotebookNode

from agentrl_lab.course.catalogue import Course, Exercise
from translations.messages import Translate

CHECK = re.compile(r'^lesson\.check\("(\w+)"\)', re.M)
TAG = "specification"


def add_specifications(notebook: NotebookNode, course: Course, translate: Translate = str) -> None:
    """Each goes above the cell that first checks it."""
    cells, waiting = [], dict(course.exercises)
    for cell in notebook.cells:
        for name in CHECK.findall(cell.source):
            if exercise := waiting.pop(name, None):
                text = f"```python\n{specification(exercise, translate)}\n```"
                cells.append(nbformat.v4.new_markdown_cell(text, metadata={"tags": [TAG]}))
        cells.append(cell)
    notebook.cells = cells


def specification(exercise: Exercise, translate: Translate) -> str:
    """Its signature and docstring. A build's first stage starts with the whole build's."""
    source = exercise.source.read_text(encoding="utf-8")
    module = ast.parse(source)
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    function = next(each for each in functions if each.name == exercise.name)
    opens_build = exercise.is_stage and function is functions[0]
    opening = _docstring(module, translate) + "\n\n" if opens_build else ""
    signature = "\n".join(source.splitlines()[function.lineno - 1 : function.body[0].lineno - 1])
    return f"{opening}{signature}\n{textwrap.indent(_docstring(function, translate), ' ' * 4)}"


def _docstring(node: ast.Module | ast.FunctionDef, translate: Translate) -> str:
    text = translate(ast.get_docstring(node) or "")
    return f'"""{text}\n"""' if "\n" in text else f'"""{text}"""'
