"""Rows of Arrow tables, which parquet files and `datasets` hold, as their author wrote them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# Arrow gives every object in a column the same keys, and fills those that one lacks with null.
OPEN_ENDED = ("arguments", "parameters")


def arrow_rows(tables: Iterable[Any]) -> Iterator[dict[str, Any]]:
    import pyarrow

    for table in tables:
        kind = pyarrow.struct(table.schema)
        yield from (_as_written(row, kind, False) for row in table.to_pylist())


def _as_written(value: Any, kind: Any, drop_nulls: bool) -> Any:
    if isinstance(value, float) and kind.bit_width < 64:  # or 3.14 would be 3.140000104904175
        return float(str(np.dtype(f"float{kind.bit_width}").type(value)))
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_as_written(item, kind.value_type, drop_nulls) for item in value]
    if isinstance(value, dict) and kind.num_fields:
        return {
            key: _as_written(item, kind.field(key).type, drop_nulls or key in OPEN_ENDED)
            for key, item in value.items()
            if not (drop_nulls and item is None)
        }
    return value
