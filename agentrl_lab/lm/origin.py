"""The files that a model came from. Those that training did not change are saved as they were.

transformers writes a config and a tokenizer in its own newest layout, which an older version or
llama.cpp may not read. So a copy of the source's files loads in more places than a fresh save.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOKENIZER_FILES = """tokenizer.json tokenizer_config.json tokenizer.model special_tokens_map.json
added_tokens.json vocab.json merges.txt chat_template.jinja""".split()


@dataclass(frozen=True)
class Origin:
    """Attributes:
    config, tokenizer: what they were like when they were loaded.
    adapter: the folder of a LoRA adapter that is already merged into the weights.
    """

    folder: Path
    tokenizer_folder: Path
    config: dict[str, Any] | None
    tokenizer: tuple[Any, ...]
    adapter: Path | None

    @classmethod
    def of(cls, model: Any, tokenizer: Any, adapter: Path | None) -> "Origin":
        folder = _folder(model.name_or_path, "config.json")
        named = json.loads((folder / "config.json").read_bytes()).get("architectures")
        # Not so for a new head, or for the text part of a larger model.
        is_whole = named == [type(model).__name__]
        merged = folder / "adapter"
        return cls(
            folder,
            _folder(tokenizer.name_or_path, "config.json", "tokenizer_config.json"),
            _config_state(model) if is_whole else None,
            _tokenizer_state(tokenizer),
            adapter or (merged if (merged / "adapter_config.json").is_file() else None),
        )

    def config_files(self, model: Any, dtype: str) -> dict[str, bytes]:
        """The type must be that of the saved weights, or loading would round them."""
        if _config_state(model) != self.config or not (files := _read(self.folder, "config.json")):
            return {}
        config = json.loads(files["config.json"])
        keys = [key for key in ("torch_dtype", "dtype") if key in config]
        if any(config[key] != dtype for key in keys):
            files["config.json"] = json.dumps(
                config | dict.fromkeys(keys, dtype), indent=2
            ).encode()
        return files

    def tokenizer_files(self, tokenizer: Any) -> dict[str, bytes]:
        is_same = _tokenizer_state(tokenizer) == self.tokenizer
        files = _read(self.tokenizer_folder, *TOKENIZER_FILES) if is_same else {}
        return files if "tokenizer.json" in files else {}


def _config_state(model: Any) -> dict[str, Any]:
    rewritten = ("dtype", "architectures")  # by each save
    return {key: value for key, value in model.config.to_dict().items() if key not in rewritten}


def _tokenizer_state(tokenizer: Any) -> tuple[Any, ...]:
    return len(tokenizer), str(tokenizer.chat_template), dict(tokenizer.special_tokens_map)


def _folder(name: str, *files: str) -> Path:
    """A model from the hub has its files in the cache."""
    from huggingface_hub import try_to_load_from_cache

    if not Path(name).is_dir():
        for file in files:
            if isinstance(found := try_to_load_from_cache(name, file), str):
                return Path(found).parent
    return Path(name).absolute()


def _read(folder: Path, *names: str) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
