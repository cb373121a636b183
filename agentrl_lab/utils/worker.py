"""Run work that may never end in a process of its own, under a real time limit.

SymPy can spend hours on a short formula. Time-outs by signal fail off the main thread and on
Windows, and a thread cannot be killed. A process can. The limit counts its processor time, so that
a busy machine gives the same answers as an idle one.

The work is a script that defines `prepare()`, called once, and `answer(*request)`. `Worker` is the
parent's end and `serve` is the child's, and they trade lines of JSON. The child runs this file and
the script by path, so neither may import anything of ours.
"""

import atexit
import contextlib
import faulthandler
import gc
import io
import json
import os
import runpy
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

START_LIMIT = 120.0  # seconds; importing SymPy from a cold network disk is slow
LONGEST_WAIT = 200  # times the limit, by the clock, for a process that gets no processor


class StartError(Exception):
    """The script did not load, most likely because a package is missing."""


class Worker:
    """One long-lived process, started on first use. Threads take turns with it."""

    def __init__(
        self,
        script: Path,
        python: str = sys.executable,
        variables: Mapping[str, str] | None = None,
        log: Path = Path(os.devnull),
        by_the_clock: bool = False,
    ) -> None:
        # -P keeps this folder off the import path, where our files could shadow other modules.
        self.command = [python, "-P", __file__, str(script)]
        self.variables, self.log, self.by_the_clock = variables, log, by_the_clock
        self.forget()
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        """Start afresh. A forked child must not share its parent's pipes, or a held lock."""
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, *request: object, seconds: float) -> Any:
        """The script's `answer(*request)`, or None if it crashed or took longer than `seconds`.

        Neither starting the process nor waiting for another thread counts against the limit.
        """
        wait = seconds if self.by_the_clock else seconds * LONGEST_WAIT
        line = json.dumps([request, wait]).encode() + b"\n"
        with self.lock:
            reply = ""
            try:
                if self.process is None or self.process.poll() is not None:
                    self.start()
                assert self.process and self.process.stdin
                deadline = self.seconds_used() + seconds
                with contextlib.suppress(BrokenPipeError):
                    while line:  # an unbuffered pipe may take only a part
                        line = line[self.process.stdin.write(line) :]
                while (answer := self.read(deadline - self.seconds_used())) is None:
                    if self.seconds_used() >= deadline:
                        break
                reply = answer or ""
            finally:
                if not reply:  # also after Ctrl-C: a late reply would answer the next question
                    self.stop()
        return json.loads(reply) if reply else None

    def start(self) -> None:
        self.stop()
        pipe = subprocess.PIPE
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, bufsize=0, stdin=pipe, stdout=pipe, stderr=log, env=self.variables
            )
        self.replies: SimpleQueue[str] = SimpleQueue()
        threading.Thread(target=_relay, args=(self.process, self.replies), daemon=True).start()
        if (greeting := self.read(START_LIMIT)) != "ready":
            raise StartError(greeting or "no reply")

    def seconds_used(self) -> float:
        """On the clock that the limit is counted by."""
        import psutil  # here, since the child runs this file too and may lack it

        if self.by_the_clock:
            return time.monotonic()
        assert self.process
        try:
            process = psutil.Process(self.process.pid)
            # On Windows, a virtual environment's python.exe only starts the real one.
            family = [process, *(process.children() if os.name == "nt" else [])]
            return sum(sum(each.cpu_times()[:2]) for each in family)
        except psutil.NoSuchProcess:
            return 0.0

    def read(self, seconds: float) -> str | None:
        """The worker's next line. It is empty if the worker died, and None if none came in time."""
        try:
            return self.replies.get(timeout=max(seconds, 0.01))
        except Empty:
            return None

    def stop(self) -> None:
        process, self.process = self.process, None
        if process and process.stdin:
            process.kill()
            process.wait()
            process.stdin.close()


def _relay(process: subprocess.Popen[bytes], replies: SimpleQueue[str]) -> None:
    """Move lines to a queue: on Windows, a pipe cannot be read with a time-out."""
    assert process.stdout
    with io.BufferedReader(process.stdout) as lines:  # type: ignore[type-var]
        for line in lines:
            replies.put(line.decode(errors="replace").strip())
    replies.put("")


def serve(path: str) -> None:
    """Load a script, and answer requests until the parent closes the pipe."""
    # Whatever the script prints goes to the log, and so cannot pass for a reply.
    parent = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    gc.disable()  # imports make no garbage, and looking for it slows the start by a sixth
    try:
        script = runpy.run_path(path)
        script["prepare"]()
    except ImportError as error:
        print(error, file=parent, flush=True)
        return
    gc.freeze()
    gc.enable()
    print("ready", file=parent, flush=True)
    for line in sys.stdin:
        request, seconds = json.loads(line)
        # If the parent dies meanwhile, this ends us. Unlike a Python thread, it needs no GIL.
        faulthandler.dump_traceback_later(seconds + 1, exit=True)
        reply = json.dumps(script["answer"](*request))
        faulthandler.cancel_dump_traceback_later()
        print(reply, file=parent, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
