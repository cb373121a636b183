"""Build CPython for WebAssembly around the files in `guest/`, once, into the user's cache."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import cloudpickle
from filelock import FileLock
from platformdirs import user_cache_path
from wasmtime import Engine, WasmtimeError
from wasmtime.component import Component

from agentrl_lab.errors import UserError
from agentrl_lab.utils.files import replacing
from agentrl_lab.utils.log import log

GUEST = Path(__file__).with_name("guest")
SOURCES = sorted([*GUEST.glob("*.py"), *GUEST.glob("*.wit")])


def load_component(engine: Engine) -> Component:
    parts = [platform.machine(), *map(version, ("componentize-py", "wasmtime", "cloudpickle"))]
    parts += [path.read_text(encoding="utf-8") for path in SOURCES]
    folder = Path(os.environ.get("AGENTRL_LAB_CACHE") or user_cache_path("agentrl-lab", False))
    path = folder / f"python-{hashlib.sha256(str(parts).encode()).hexdigest()[:16]}.cwasm"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            # It may be absent, damaged, or made for another processor. It is read and not mapped,
            # since Windows cannot replace a file that another process has mapped.
            with suppress(FileNotFoundError, WasmtimeError):
                return Component.deserialize(engine, path.read_bytes())
            compiled = _compile(engine).serialize()
            with replacing(path) as file:
                file.write(compiled)
            return Component.deserialize(engine, bytes(compiled))
    except OSError as error:
        raise UserError(
            f"The sandbox cannot be kept in {folder}: {error}. Set AGENTRL_LAB_CACHE to a folder."
        ) from error


def _compile(engine: Engine) -> Component:
    with tempfile.TemporaryDirectory() as scratch:
        log.info("Building the Python sandbox, once. This takes about a minute. Step 1 of 2...")
        shutil.copytree(Path(cloudpickle.__file__).parent, Path(scratch) / "cloudpickle")
        for source in SOURCES:
            shutil.copy(source, scratch)
        command = "-d sandbox.wit -w sandbox componentize app -o python.wasm".split()
        built = subprocess.run(
            [sys.executable, "-c", "import componentize_py; componentize_py.script()", *command],
            cwd=scratch,
            # Or it would search the user's packages, and build some of them in.
            env=os.environ | {"VIRTUAL_ENV": scratch, "PYTHONHASHSEED": "0"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if built.returncode:
            raise UserError(f"The sandbox could not be built: {built.stderr[-1000:]}")
        log.info("Building the Python sandbox. Step 2 of 2...")
        return Component(engine, (Path(scratch) / "python.wasm").read_bytes())
