"""Work in a child process, which takes neither the interpreter nor the cores from requests."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nextmove.console import printable
from nextmove.serve.proxy.learning.coach import tether

LOG = "output.txt"
_LONGEST_SECONDS = 6 * 3600
_TAIL_BYTES = 2000


class Job:
    """Its `folder` holds all that it writes, temporary files too, and goes when it is closed."""

    def __init__(self, command: Sequence[object], folder: Path) -> None:
        self.folder, self._began = folder, time.monotonic()
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        with (folder / LOG).open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", tether.__file__, folder, *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment | {"TMPDIR": str(folder.resolve()), "TQDM_DISABLE": "1"},
                process_group=0,
            )

    @property
    def is_over(self) -> bool:
        return self._process.poll() is not None or time.monotonic() - self._began > _LONGEST_SECONDS

    @property
    def failure(self) -> str:
        """Once it is over: its last words, or nothing if it succeeded."""
        if (status := self._process.poll()) is None:
            return "it took too long"
        with (self.folder / LOG).open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()
        return printable(f"status {status}: {lines[-1][:300] if lines else 'no message'}") if status else ""

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # also reaches a trainer whose tether alone was killed
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)
