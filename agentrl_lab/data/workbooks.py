"""An Excel sheet as the text that it shows. A cell stores 25% as 0.25, and 3:30 as a time."""

import csv
import datetime
import io
import re
import zipfile
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from typing import Any

from agentrl_lab.data.limits import check_file_size
from agentrl_lab.data.records import Tally
from agentrl_lab.errors import UserError

DECORATION = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\]]{3,}\]')  # in a format: text, padding, colours
DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "dd": "%d"}
LOCAL_DATE = "mm-dd-yy"  # stands for whatever the reader's own computer shows


def sheet_as_text(content: bytes, name: str, tally: Tally) -> str:
    """A workbook's first sheet as TSV, so that its header is found as in any other table."""
    import openpyxl

    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_file_size(sum(part.file_size for part in archive.infolist()), name)
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        book.worksheets[0].reset_dimensions()  # some programs state them wrongly
        for number, row in enumerate(book.worksheets[0].iter_rows(), start=1):
            writer.writerow(shown(cell.value, cell.number_format or "") for cell in row)
            if any(_is_doubtful(cell.value, cell.number_format) for cell in row):
                event = "read with a date that has no year. Excel makes one of a typed 1/3 or 1-3"
                tally.add(event, f"{name}, line {number}")
    except (zipfile.BadZipFile, LookupError, ValueError, OSError, SyntaxError) as error:
        raise UserError(
            f"{name} is not a readable workbook. Save it as 'CSV UTF-8'. {error}"
        ) from error
    if len(book.sheetnames) > 1:
        tally.remarks.append(f"{name} has several sheets. Only {book.sheetnames[0]} is read.")
    return text.getvalue()


def shown(value: Any, number_format: str) -> str:
    """Currency signs and thousands' separators are left out."""
    first = number_format.partition(";")[0]
    form = DECORATION.sub("", first).lower()
    if isinstance(value, datetime.datetime) and "d" not in form and "y" not in form:
        value = value.time()
    match value:
        case int() | float() if not isinstance(value, bool):
            return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), form)
        case datetime.time() | datetime.timedelta():
            return _time(value, form)
        case datetime.datetime() if "h" in form:
            return f"{value.date()} {_time(value.time(), form)}"
        case datetime.date():
            return f"{value:%Y-%m-%d}" if first == LOCAL_DATE else _date(value, first)
    return "" if value is None else str(value)


def _number(value: Decimal, form: str) -> str:
    if fraction := re.search(r"([#0] +)?[?#]+/([?#]+|\d+)", form):
        size, bottom = abs(Fraction(value)), fraction[2]
        if bottom.isdigit():
            size = Fraction(round(size * int(bottom)), int(bottom))
        else:
            size = size.limit_denominator(10 ** len(bottom) - 1)
        whole, rest = divmod(size, 1) if fraction[1] else (0, size)
        return "-" * (value < 0) + (" ".join(str(part) for part in (whole, rest) if part) or "0")
    digits = re.search(r"(?=[0#.])[#,]*(0*)(?:\.(0*)(#*))?", form)
    if not digits or "e" in form:  # General, or scientific
        return f"{value:f}"
    percent, (whole_digits, fixed, optional) = "%" in form, map(len, digits.groups(""))
    text = f"{value.scaleb(2 * percent + fixed + optional).to_integral_value(ROUND_HALF_UP):f}"
    text = f"{Decimal(text).scaleb(-fixed - optional):f}"
    text = re.sub(rf"0{{0,{optional}}}$", "", text, count=1).removesuffix(".")
    return (text if "." in text else text.zfill(whole_digits)) + "%" * percent


def _time(value: datetime.time | datetime.timedelta, form: str) -> str:
    if isinstance(value, datetime.time):
        value = datetime.timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    if "h" not in form:
        return f"{minutes:0{2 if 'mm' in form else 1}}:{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    half = (" PM" if hours % 24 >= 12 else " AM") if "am/pm" in form else ""
    hours = (hours - 1) % 12 + 1 if half else hours
    ending = f":{seconds:02}" * ("s" in form) + half
    return f"{hours:0{2 if 'hh' in form else 1}}:{minutes:02}{ending}"


def _date(value: datetime.date, number_format: str) -> str:
    parts = {code: value.strftime(directive) for code, directive in DATE_PARTS.items()}
    parts |= {"m": str(value.month), "d": str(value.day), "ddd": f"{value:%a}"}
    parts["dddd"] = f"{value:%A}"

    def part(match: re.Match[str]) -> str:
        return match[1] or match[2] or parts.get(match[0].lower(), "")

    return re.sub(r'(?i)"([^"]*)"|\\(.)|\[[^\]]*\]|y+|m+|d+', part, number_format)


def _is_doubtful(value: Any, number_format: str | None) -> bool:
    form = (number_format or "").lower()
    return isinstance(value, datetime.date) and "d" in form and "y" not in form
