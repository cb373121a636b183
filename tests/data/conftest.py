import json

import pytest

from agentrl_lab.data import as_json, read_rows


@pytest.fixture
def notices(said):
    return said


@pytest.fixture
def read(tmp_path, notices):
    """Save bytes, text or a list of rows under a name, and read it back as printed rows."""

    def save_and_read(content, kind="prompts", name="rows.jsonl", **options):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.write_bytes(content.encode("utf-8") if isinstance(content, str) else content)
        return [as_json(row) for row in read_rows(path, kind, **options)]

    return save_and_read
