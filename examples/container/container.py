"""Run a model's programs in Docker, for those that need third-party packages or files.

    docker pull python:3.12-slim
    agentrl-lab train code code.sandbox=examples/container/container.py --out runs/code

`tools.use=examples/container/container.py` offers the same as a tool. Starting a container takes
far longer than the built-in sandbox does, and each call of a test starts one.
"""

import subprocess

from agentrl_lab.tools import Execution, tool

SECONDS, OUTPUT_BYTES = 5, 65536
# The program arrives on standard input, so none of it is ever part of a command.
INSIDE = (
    f"timeout -s KILL {SECONDS} python -I - >/tmp/out 2>/tmp/err; status=$?; "
    f"head -c {OUTPUT_BYTES} /tmp/out; tail -n 1 /tmp/err | head -c 1000 >&2; exit $status"
)
DOCKER = (
    "docker run --rm --interactive --pull never --network none --read-only --tmpfs /tmp:size=8m "
    "--memory 256m --cpus 1 --pids-limit 32 --cap-drop ALL --user 65534 python:3.12-slim"
).split()


def run(code: str) -> Execution:
    done = subprocess.run(
        [*DOCKER, "sh", "-c", INSIDE],
        input=code,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=SECONDS + 60,
    )
    if done.returncode == 125:  # Docker itself failed, which is no fault of the program's
        raise RuntimeError(done.stderr)
    error = done.stderr.strip() or "The program was stopped."
    return Execution(done.stdout, error if done.returncode else "")


@tool
def python(code: str) -> str:
    """Run a Python program, and return what it prints."""
    result = run(code)
    return f"Error: {result.error}" if result.error else result.output
