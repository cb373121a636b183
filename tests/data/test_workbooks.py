import datetime

import openpyxl
import pytest

from agentrl_lab.data import read_rows

DAY = datetime.datetime(2024, 1, 3)
CELLS = [
    (0.25, "0%", "25%"),
    (0.1234, "0.0%", "12.3%"),
    (1 / 3, "# ?/?", "1/3"),
    (-2.5, "# ??/??", "-2 1/2"),
    (3.14159, "0.00", "3.14"),
    (2.675, "0.00_ ;[Red]-0.00", "2.68"),
    (1234.5, '"$"#,##0.00', "1234.50"),
    (100, "0.0##", "100.0"),
    (100, "#,##0", "100"),
    (7, "000", "007"),
    (0.1 + 0.2, "General", "0.3"),
    (12, "General", "12"),
    (1.5e-7, "0.00E+00", "0.00000015"),
    (datetime.time(3, 30), "h:mm", "3:30"),
    (datetime.time(15, 5), "h:mm AM/PM", "3:05 PM"),
    (datetime.timedelta(hours=27, seconds=9), "[h]:mm:ss", "27:00:09"),
    (DAY, "m/d", "1/3"),
    (DAY, "mm-dd-yy", "2024-01-03"),
    (DAY, 'yyyy"年"m"月"d"日"', "2024年1月3日"),
    (DAY, "d-mmm", "3-Jan"),
    ('say "a\tb"', "@", 'say "a\tb"'),
]


def test_a_cell_is_read_as_it_is_shown(tmp_path, said):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    for number, (value, number_format, _) in enumerate(CELLS, start=2):
        book.active.append([f"Q{number}", value])
        book.active.cell(number, 2).number_format = number_format
    book.active.append(["Total", 99])
    book.save(tmp_path / "a.xlsx")
    tasks = read_rows(tmp_path / "a.xlsx", "prompts")
    assert [task.ground_truth for task in tasks] == [shown for *_, shown in CELLS]
    assert "2 rows read with a date that has no year" in str(said) and "table's total" in str(said)


@pytest.mark.parametrize("answer", ["2", "Option 2", "B", "stone"])
def test_numbered_option_columns(tmp_path, answer):
    text = f"Question,Option 1,Option 2,Option 3,Answer\nWhich sinks?,cork,stone,foam,{answer}\n"
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    (task,) = read_rows(tmp_path / "a.csv", "prompts")
    assert (task.query, task.ground_truth) == ("Which sinks?\nA. cork\nB. stone\nC. foam", "B")


@pytest.mark.parametrize("english_rows", [0, 300])
@pytest.mark.parametrize(
    ("encoding", "question", "answer"),
    [
        ("gbk", "中国的首都是哪里？", "北京"),
        ("cp1252", "Où est le café?", "à côté"),
        ("gbk", "Say three", "三"),
        ("cp1252", "It’s", "años"),
    ],
)
def test_what_excel_saves_as_csv(tmp_path, encoding, question, answer, english_rows):
    text = "question,answer\r\n" + "How many?,4\r\n" * english_rows + f"{question},{answer}\r\n"
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    task = read_rows(tmp_path / "a.csv", "prompts")[-1]
    assert (task.query, task.ground_truth) == (question, answer)
