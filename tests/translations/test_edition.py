import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from agentrl_lab.course.catalogue import PACKAGE, Course

polib = pytest.importorskip("polib")
generate = pytest.importorskip("translations.__main__").generate

PROSE = "# Lesson\n\nIt scores 64%. See [the goal](../README.md#The-goal)."
CHINESE = {
    "# Lesson": "# 一课",
    "## The goal": "## 目标",
    PROSE.splitlines()[-1]: "得分是 64%。见[目标](../README.md#The-goal)。",
}


def write_lesson(root, prose):
    code = new_code_cell('lesson.check("gae")', outputs=[new_output("stream", text="passed\n")])
    nbformat.write(new_notebook(cells=[new_markdown_cell(prose), code]), root / "notebooks/a.ipynb")


@pytest.fixture
def small(tmp_path):
    """A course of one lesson, all of whose prose is translated."""
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "README.md").write_text("## The goal\n", encoding="utf-8")
    write_lesson(tmp_path, PROSE)
    course = Course(tmp_path, {}, {"gae": Course.find(PACKAGE).exercises["gae"]})
    assert len(generate(course, check=False)) == 4
    for path in tmp_path.glob("translations/zh/*.po"):
        catalogue = polib.pofile(str(path))
        for entry in catalogue:
            entry.msgstr = CHINESE.get(entry.msgid, f"说明 {entry.msgid}")
        catalogue.save()
    assert generate(course, check=False) == generate(course, check=True) == []
    return course


def test_a_lesson_keeps_its_code_and_outputs_and_links_to_chinese_headings(small):
    english, chinese = (
        nbformat.read(small.root / "notebooks" / name, 4).cells
        for name in ("a.ipynb", "zh/a.ipynb")
    )
    prose, specification, code, notice = chinese
    assert prose.source == "# 一课\n\n得分是 64%。见[目标](../../README.zh.md#目标)。"
    assert "def gae(" in specification.source and '"""说明 Generalised' in specification.source
    assert (code.source, code.outputs) == (english[1].source, english[1].outputs)
    assert "模型译" in notice.source


def test_a_changed_paragraph_fails_until_its_translation_is_mended(small):
    write_lesson(small.root, PROSE.replace("64%", "70%"))
    assert "has changed, and its translation has not" in generate(small, check=True)[0]
    assert len(generate(small, check=False)) == 1
    catalogue = polib.pofile(str(small.root / "translations/zh/a.po"))
    (entry,) = catalogue.fuzzy_entries()
    entry.flags = []
    catalogue.save()
    assert "lacks the number 70%" in generate(small, check=False)[0]


def test_notes_in_a_generated_notebook_are_not_overwritten(small):
    notebook = nbformat.read(path := small.root / "notebooks/zh/a.ipynb", 4)
    notebook.cells.append(new_markdown_cell("我的笔记"))
    nbformat.write(notebook, path)
    assert "has edits" in generate(small, check=False)[0]
    assert "我的笔记" in path.read_text(encoding="utf-8")
