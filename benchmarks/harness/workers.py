"""An engine in a process of its own, which a query may take down, and which is ended if it is too slow."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from benchmarks.harness.engines import ENGINES, Engine

REFUSED, TIMED_OUT, FAILED, WRONG = "refused", "timed out", "failed", "WRONG"
_START_SECONDS = 600


class Failure(Exception):
    """A kind of problem, and its details."""


class Worker:
    """The process starts with the first call, and again with the next if it has ended."""

    def __init__(self, side, scratch, *opening, code_cache="off"):
        """Each of `opening` is a function and its arguments, which a new process calls first."""
        self.side, self._opening, self._code_cache = side, opening, str(code_cache)
        self._folder = tempfile.TemporaryDirectory(dir=scratch)
        self._process = self._pipe = None

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if self._process and not error:
            with suppress(Failure):
                self.call(_close)
        self._kill()
        self._folder.cleanup()

    def call(self, function, *arguments, limit=None):
        """Returns `function(engine, *arguments)`, once the process has come to rest."""
        if not self._process:
            self._start()
        try:
            self._pipe.send((function, arguments))
            if not self._pipe.poll(limit):
                self._kill()
                raise Failure(TIMED_OUT, f"no answer in {limit:g} s")
            result = self._pipe.recv()
            self._pipe.recv()
        except (EOFError, OSError):
            self._kill()
            raise Failure(FAILED, "its process ended") from None
        if isinstance(result, Failure):
            raise result
        return result

    def _start(self):
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                cwd=self._folder.name,
                env=self.side.environment(ONCEDB_CODE_CACHE=self._code_cache),
                stdin=subprocess.DEVNULL,
                process_group=0,
            )
        self._pipe.send(self.side)
        try:
            self.call(Engine.execute, limit=_START_SECONDS)
            for call in self._opening:
                self.call(*call, limit=_START_SECONDS)
        except Failure:
            self._kill()
            raise

    def _kill(self):
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with any that it started
            self._process.wait()
            self._pipe.close()
            self._process = None


def _close(engine):
    engine.close()


def serve(descriptor):
    pipe = Connection(descriptor)
    side = pipe.recv()
    engine = ENGINES[side.engine](side)
    with suppress(EOFError):
        while True:
            function, arguments = pipe.recv()
            if function.__qualname__.startswith("Engine."):
                function = getattr(type(engine), function.__name__)  # the engine's own form of the method
            try:
                result = function(engine, *arguments)
            except Exception as error:
                detail = f"{type(error).__name__}: {error}".splitlines()[0]
                result = Failure(REFUSED if engine.refuses(error) else FAILED, detail)
            pipe.send(result)
            come_to_rest(time.process_time)
            pipe.send(None)


def come_to_rest(cpu_seconds):
    """Waits up to 3 s for background work, such as optimizing code, which would slow the next side's turn."""
    for _ in range(300):
        before = cpu_seconds()
        time.sleep(0.01)
        if cpu_seconds() - before < 0.001:
            return
