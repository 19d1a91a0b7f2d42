"""What every part of the check uses: the bundle's programs, a deadline, and the tally."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
THAW, SUITE = BUNDLE / "bin/thaw", BUNDLE / "bin/device_test"
PASSED, FAILED, SKIPPED = "passed", "FAILED", "skipped"


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    def left(self) -> float:
        return max(self.end - time.monotonic(), 0)

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.left()))


class Tally(Counter[str]):
    def note(self, verdict: str, what: str, detail: str = "") -> None:
        self[verdict] += 1
        print(f"{verdict:8}{what}{': ' if detail else ''}{detail}", flush=True)


@dataclass
class Outcome:
    status: int | None  # None if time ran out
    output: str
    errors: str
    seconds: float

    def complaint(self) -> str:
        reason = "no answer in time" if self.status is None else f"exit status {self.status}"
        return "\n        ".join([reason, *(self.output + self.errors).splitlines()[-30:]])


def has_module(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def library_path() -> str:
    """For Thaw's programs alone: the bundle's libraries, then NVIDIA's packages from PyPI, then the usual."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia and nvidia.submodule_search_locations) or []
    folders = [BUNDLE / "lib", *sorted(folder for root in roots for folder in Path(root).glob("*/lib"))]
    return ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))


@contextlib.contextmanager
def started(
    command: Sequence[str | Path], variables: Mapping[str, str], folder: Path | None = None
) -> Iterator["subprocess.Popen[str]"]:
    """A process that is ended afterwards, with all that it has started."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=folder,
        env={**os.environ, **variables},
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            end(process)


def end(process: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def finish(process: "subprocess.Popen[str]", deadline: Deadline, line: str = "") -> Outcome:
    start = time.monotonic()
    try:
        output, errors = process.communicate(line, deadline.left())
        return Outcome(process.returncode, output, errors, time.monotonic() - start)
    except subprocess.TimeoutExpired as late:
        end(process)
        return Outcome(None, (late.stdout or b"").decode(errors="replace"), "", time.monotonic() - start)


def run(
    command: Sequence[str | Path], deadline: Deadline, folder: Path | None = None, **variables: str
) -> Outcome:
    with started(command, {"LD_LIBRARY_PATH": library_path(), **variables}, folder) as process:
        return finish(process, deadline)
