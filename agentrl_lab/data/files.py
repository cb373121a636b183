"""From a path to records: undo the compression and the encoding, then pick the parser."""

import codecs
import difflib
import gzip
import io
import re
import zlib
from collections.abc import Collection
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from agentrl_lab.data.arrow import arrow_rows
from agentrl_lab.data.json_text import json_records
from agentrl_lab.data.limits import check_file_size
from agentrl_lab.data.published import as_plain_rows
from agentrl_lab.data.records import Record, Tally, python_records
from agentrl_lab.data.tables import table_records
from agentrl_lab.data.workbooks import sheet_as_text
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.utils.log import log

GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"
WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# What Chinese and Western Excel save. With more to choose from, short files are often misread.
EXCELS = ["gb2312", "gb18030", "cp1252"]
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx (or any zip), and .xls
SHARD = re.compile(r"(?!dataset_info|[._]).*\.(jsonl?|ndjson|[ct]sv|parquet)(\.gz)?", re.IGNORECASE)


def file_records(path: Path, expected: Collection[str], tally: Tally) -> list[Record]:
    """Every row of a file. The `expected` column names help to find the header of a table."""
    if path.is_dir():
        return folder_records(path, expected, tally)
    content = read_bytes(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".xlsx":
        return table_records(sheet_as_text(content, path.name, tally), path.name, expected, tally)
    if content.startswith(WORKBOOKS):
        raise UserError(
            f"{path.name} is a workbook or a zip archive. Save it as .xlsx or 'CSV UTF-8', "
            "or unpack it."
        )
    if suffix == ".parquet" or (content.startswith(PARQUET) and content.endswith(PARQUET)):
        return parquet_records(content, path.name)
    text = without_fence(decode(content, path.name))
    looks_like_json = suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))
    if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json:
        records = json_records(text, path.name)
        return as_plain_rows(records, path, lambda other: file_records(other, expected, tally))
    return table_records(text, path.name, expected, tally)


def folder_records(folder: Path, expected: Collection[str], tally: Tally) -> list[Record]:
    """What `save_to_disk` wrote, or else the shards of one split, in the order of their names."""
    if (folder / "dataset_dict.json").is_file():
        splits = ", ".join(sorted(path.name for path in folder.iterdir() if path.is_dir()))
        if not (folder / "train").is_dir():
            raise UserError(f"{folder} holds the splits {splits}. Name the folder of one.")
        _left_out(tally, folder, splits)
        return folder_records(folder / "train", expected, tally)
    if (folder / "state.json").is_file():
        import datasets  # slow to import, and files do not need it

        try:
            return python_records(datasets.load_from_disk(folder), folder.name)
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"{folder} is not a readable data set: {error}") from error
    shards = [
        p
        for pattern in ("*", "data/*")
        for p in sorted(folder.glob(pattern))
        if SHARD.fullmatch(p.name)
    ]
    # Shards differ only in their numbers. Files that differ in more may be other splits or tasks.
    kinds = {p: re.sub(r"-[0-9a-f]{16}|\d+", "#", p.name) for p in shards}
    if len(set(kinds.values())) > 1 and (
        training := [p for p in shards if p.name.startswith("train")]
    ):
        _left_out(tally, folder, ", ".join(sorted({re.split(r"[-.]", p.name)[0] for p in shards})))
        shards = training
    if len({kinds[shard] for shard in shards}) != 1:
        found = ", ".join(shard.name for shard in shards) or "no data file"
        raise UserError(
            f"{folder} is a folder with {found:.200}, and not the shards of one data set. "
            "Name one file."
        )
    check_file_size(sum(shard.stat().st_size for shard in shards), str(folder))
    return [record for shard in shards for record in file_records(shard, expected, tally)]


def _left_out(tally: Tally, folder: Path, splits: str) -> None:
    tally.remarks.append(f"{folder} holds {splits}. Only train is read.")


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed if it is gzip under any name."""
    try:
        check_file_size(path.stat().st_size, path.name)
        content = path.read_bytes()
        return gunzip(content, path.name) if content.startswith(GZIP) else content
    except (FileNotFoundError, NotADirectoryError):
        near = difflib.get_close_matches(path.name, [file.name for file in path.parent.glob("*")])
        hint = f". {suggest(path.name, near)}" if near else ""
        raise UserError(f"No such file: {path}{hint}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path.name} is a damaged gzip file: {error}") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}") from error


def gunzip(content: bytes, name: str) -> bytes:
    """A piece at a time, because a small file can unpack to a thousand times its size."""
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(content)) as file:
        while piece := file.read(2**20):
            unpacked.write(piece)
            check_file_size(unpacked.tell(), name)
    return unpacked.getvalue()


def decode(content: bytes, name: str) -> str:
    """The text, with plain newlines and no byte-order mark."""
    text = content.decode(errors="replace")
    is_wide = "\0" in text or content.startswith((codecs.BOM_LE, codecs.BOM_BE))
    if is_wide or text.encode() != content:
        # Lines of plain ASCII tell nothing, and would drown those that do.
        telling = b"\n".join(line for line in content.split(b"\n") if not line.isascii())
        sample, encodings = (content, WIDE) if is_wide else (telling, EXCELS)
        if not (best := min(from_bytes(sample, cp_isolation=encodings), key=_rank, default=None)):
            line = text.partition("\ufffd")[0].count("\n") + 1
            raise UserError(
                f"{name}, line {line}: the text is not UTF-8, and its encoding is not clear. "
                "Save the file as UTF-8; in Excel that is 'CSV UTF-8'."
            )
        text = content.decode(best.encoding)
        if not best.encoding.startswith("utf"):
            log.info(f"{name} is read as {best.encoding}, as in {str(best).strip()!r:.60}.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end have a mark at the start of each part.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _rank(match: CharsetMatch) -> tuple[float, bool, str]:
    """In a tie, common Chinese characters are likelier than accents, and those than rare ones."""
    return match.chaos, "gb2312" not in match.could_be_from_charset, match.encoding


def without_fence(text: str) -> str:
    """The text inside the ``` lines that come with data pasted from a chatbot."""
    first, _, rest = text.partition("\n")
    if first.startswith("```") and rest.rstrip().endswith("\n```"):
        return "\n" + rest.rstrip().removesuffix("```")  # the empty line keeps the numbering
    return text


def parquet_records(content: bytes, name: str) -> list[Record]:
    """Every row of a parquet file, as plain Python values."""
    import pyarrow.parquet  # slow to import, and most files do not need it

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{name} is not a readable parquet file: {error}") from error
    return python_records(arrow_rows([table]), name)
