"""One round of one engine on one case. It needs a fresh process, for its first answer and its memory."""

import importlib
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from case import FEED, TOLERANCE, error_of, output_names
from engines import ENGINES

WARM_UP_RUNS = 2
FEWEST_TIMED_RUNS = 5


@dataclass(frozen=True)
class Figures:
    median_ms: float
    first_ms: float
    peak_mb: float
    error: float

    @property
    def right(self) -> bool:
        return self.error <= TOLERANCE


def summarise(rounds: list[Figures]) -> Figures:
    """The middle round of each figure, but the worst error."""
    return Figures(
        statistics.median(figures.median_ms for figures in rounds),
        statistics.median(figures.first_ms for figures in rounds),
        statistics.median(figures.peak_mb for figures in rounds),
        max(figures.error for figures in rounds),
    )


def proc_field(file: str, field: str) -> str | None:
    lines = (line.partition(":") for line in Path("/proc", file).read_text().splitlines())
    return next((value.strip() for name, _, value in lines if name.strip() == field), None)


def megabytes(field: str) -> float:
    return int(str(proc_field("self/status", field)).removesuffix("kB")) / 1024


def measure(engine: str, case: Path, file: Path, threads: int, seconds: float) -> Figures:
    (timed_feed, other_feed), outputs = np.load(case / FEED), output_names(case)
    importlib.import_module(engine)
    resident = megabytes("VmRSS")

    start = time.perf_counter()
    run = ENGINES[engine].load(file, outputs, threads)
    first_answer = run(timed_feed)
    first = time.perf_counter() - start

    for _ in range(WARM_UP_RUNS):
        run(timed_feed)
    durations: list[float] = []
    while len(durations) < FEWEST_TIMED_RUNS or sum(durations) < seconds:
        start = time.perf_counter()
        run(timed_feed)
        durations.append(time.perf_counter() - start)
    peak = megabytes("VmHWM") - resident

    # An input that the engine has not seen shows up anything stale that warm runs leave behind.
    error = max(error_of(case, 0, first_answer), error_of(case, 1, run(other_feed)))
    return Figures(1e3 * statistics.median(durations), 1e3 * first, peak, error)
