"""Draw the lessons' diagrams: `python -m agentrl_lab.course.graphs`. It needs Graphviz's `dot`.

Each `notebooks/diagrams/NAME.dot` becomes `NAME.svg`. A diagram has a light background of its own,
so that it reads the same in a dark theme.
"""

import subprocess

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.update import digest
from agentrl_lab.utils.files import write_text

# Put at the start of each graph, so that its own attributes win.
STYLE = """
graph [bgcolor="#f8f9fa" pad=0.2 rankdir=LR nodesep=0.3 ranksep=0.35 fontname=Helvetica fontsize=12]
node [fontname=Helvetica fontsize=12 shape=box style="filled,rounded" margin="0.15,0.08"]
node [fillcolor="#cfe3f5" color="#6c757d"]
edge [fontname=Helvetica fontsize=11 color="#495057" arrowsize=0.7]
"""


def stamp(graph: str) -> str:
    """The last line of a picture, which says what it was drawn from."""
    return f"<!-- {digest(graph.encode())} -->\n"


def draw(graph: str) -> str:
    styled = graph.replace("{", "{" + STYLE, 1)
    return subprocess.check_output(["dot", "-Tsvg"], input=styled, encoding="utf-8") + stamp(graph)


if __name__ == "__main__":
    for source in sorted((Course.find().root / "notebooks" / "diagrams").glob("*.dot")):
        write_text(source.with_suffix(".svg"), draw(source.read_text(encoding="utf-8")))
