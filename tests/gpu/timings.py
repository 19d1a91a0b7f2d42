"""Times the networks at batch 1 in Thaw and in PyTorch. Both must give the answers of Thaw's CPU in fp32."""

import contextlib
import json
import select
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from answers import TOLERANCE, difference
from frozen import freeze
from harness import (
    BUNDLE,
    FAILED,
    PASSED,
    SKIPPED,
    THAW,
    Deadline,
    Outcome,
    Tally,
    end,
    finish,
    has_module,
    run,
    started,
)
from networks import NETWORKS, Network

PRECISIONS = {"fp16": 2e-2, "fp32": TOLERANCE}
MODES = ["eager", "graphs", "compile"]
LEAST_SPEEDUP = 1.3
H100_MILLISECONDS, H100_FIRST_SECONDS = {"resnet50": 0.6, "retinanet": 2.5}, 3
TIMING_RESERVE = 10  # seconds, which PyTorch may not spend on getting ready

LEGEND = """
Median milliseconds from host memory to host memory; in brackets, seconds to the first answer. Thaw's are a
whole process's, from the .pb with no cached kernels. PyTorch's leave out its import, and four networks start
at once. "compile" is torch.compile inside a CUDA graph."""


@dataclass
class Figure:
    milliseconds: float
    first_seconds: float


class Timings:
    def __init__(self, tally: Tally, deadline: Deadline, scratch: Path, small: bool) -> None:
        self.tally, self.deadline, self.scratch, self.small = tally, deadline, scratch, small
        self.seconds = "0.01" if small else "1"
        self.figures: dict[tuple[str, str, str], Figure] = {}
        self.heads: dict[str, list[str]] = {}  # of each network that is ready; a detector's alone has any

    def thaw(
        self, verb: str, name: str, outputs: list[str], *options: str | Path, **variables: str
    ) -> Outcome:
        files = [self.scratch / f"{name}.pb", self.scratch / f"{name}.npy"]
        cut = ["--outputs", ",".join(outputs)] if outputs else []
        return run([THAW, verb, *files, *cut, *options], self.deadline, None, **variables)

    def has_ended_well(self, what: str, outcome: Outcome) -> bool:
        if outcome.status is None:
            self.tally.note(SKIPPED, what, "out of time")
        elif outcome.status:
            self.tally.note(FAILED, what, outcome.complaint())
        return outcome.status == 0

    def prepare(self, name: str) -> None:
        network = Network(name, self.small)
        (self.scratch / f"{name}.pb").write_bytes(freeze(network))
        np.save(self.scratch / f"{name}.npy", network.feed)
        heads = [] if network.anchors is None else ["output_0", "output_1"]
        outcome = self.thaw("run", name, heads and [*heads, "scores"], "-o", self.scratch / f"{name}.npz")
        if self.has_ended_well(f"{name} on the CPU", outcome):
            self.heads[name] = heads

    def agrees(self, what: str, name: str, precision: str, answers: Path, only: list[str]) -> bool:
        fault = difference(answers, self.scratch / f"{name}.npz", PRECISIONS[precision], only)
        if fault:
            self.tally.note(FAILED, what, fault)
        return not fault

    def record(
        self, what: str, name: str, precision: str, engine: str, answers: Path, figure: Figure
    ) -> None:
        # Untrained scores are too close for their order, and so for the boxes, to survive rounding.
        if self.agrees(what, name, precision, answers, ["scores"] if self.heads[name] else []):
            self.tally.note(PASSED, what)
            self.figures[name, precision, engine] = figure

    def time_thaw(self, name: str, precision: str) -> None:
        what, answers = f"{name} {precision} in Thaw", self.scratch / "thaw.npz"
        options = ["--device", "cuda", "--precision", precision]
        cache = {"XDG_CACHE_HOME": str(self.scratch / f"{name}-{precision}"), "CUDA_CACHE_DISABLE": "1"}
        if heads := self.heads[name]:
            outcome = self.thaw("run", name, heads, *options, "-o", answers)
            if not (
                self.has_ended_well(what, outcome) and self.agrees(what, name, precision, answers, heads)
            ):
                return
        first = self.thaw("run", name, [], *options, "-o", answers, **cache)
        if not self.has_ended_well(what, first):
            return
        bench = self.thaw("bench", name, [], *options, "--json", "--seconds", self.seconds)
        if self.has_ended_well(what, bench):
            median = json.loads(bench.output)["latency_ms"]["p50"]
            self.record(what, name, precision, "thaw", answers, Figure(median, first.seconds))

    def time_torch(self, precision: str, mode: str) -> None:
        with contextlib.ExitStack() as stack:
            workers = {}
            for name, heads in self.heads.items():
                what = f"{name} {precision} in PyTorch, {mode}"
                if missing := [
                    each for each in ["torch", *(heads and ["torchvision"])] if not has_module(each)
                ]:
                    self.tally.note(SKIPPED, what, f"{missing[0]} is not installed")
                    continue
                answers = self.scratch / f"{name}-torch.npz"
                command = [sys.executable, str(BUNDLE / "in_torch.py"), name, precision, mode, str(answers)]
                command += [self.seconds, *(["--small"] if self.small else [])]
                caches = {"TORCHINDUCTOR_CACHE_DIR": str(self.scratch / "inductor")}
                workers[name] = what, answers, stack.enter_context(started(command, caches))
            ready_by = Deadline(self.deadline.left() - TIMING_RESERVE)
            late = [
                each
                for *_, each in workers.values()
                if not select.select([each.stdout], [], [], ready_by.left())[0]
            ]
            for process in late:
                end(process)
            for name, (what, answers, process) in workers.items():
                outcome = (
                    Outcome(None, "", "", 0) if process in late else finish(process, self.deadline, "\n")
                )
                if self.has_ended_well(what, outcome):
                    median, first = map(float, outcome.output.rpartition("timed")[2].split())
                    self.record(what, name, precision, mode, answers, Figure(1000 * median, first))

    def table(self) -> list[str]:
        engines = ["thaw", *MODES]
        lines = [" " * 18 + "".join(f"{engine:>18}" for engine in engines)]
        for precision in PRECISIONS:
            for name in NETWORKS:
                row = [self.figures.get((name, precision, engine)) for engine in engines]
                cells = [
                    f"{each.milliseconds:.3f} ({each.first_seconds:.1f})" if each else "-" for each in row
                ]
                lines.append(f"{name:13}{precision:5}" + "".join(f"{cell:>18}" for cell in cells))
        return lines

    def targets(self, gpu: str) -> list[str]:
        def line(text: str, is_met: bool, doubt: str) -> str:
            doubt = "these are not the full sizes" if self.small else doubt
            return f"  {text}: " + (f"not judged, as {doubt}" if doubt else "met" if is_met else "MISSED")

        lines = ["Targets, in fp16:"]
        other_gpu = "" if "H100" in gpu else "this is no H100"
        for name in NETWORKS:
            ours = self.figures.get((name, "fp16", "thaw"))
            if not ours:
                lines.append(f"  {name}: not judged, as Thaw was not timed")
                continue
            theirs = [each.milliseconds for mode in MODES if (each := self.figures.get((name, "fp16", mode)))]
            speedup = min(theirs, default=float("nan")) / ours.milliseconds
            doubt = (
                "" if len(theirs) == len(MODES) or speedup < LEAST_SPEEDUP else "a mode of PyTorch is missing"
            )
            text = f"{name} {LEAST_SPEEDUP} times as fast as PyTorch's best" + (
                f" ({speedup:.2f})" if theirs else ""
            )
            lines.append(line(text, speedup >= LEAST_SPEEDUP, doubt))
            if most := H100_MILLISECONDS.get(name):
                lines.append(line(f"{name} in {most} ms", ours.milliseconds <= most, other_gpu))
            text = f"{name}'s first answer in {H100_FIRST_SECONDS} s"
            lines.append(line(text, ours.first_seconds < H100_FIRST_SECONDS, other_gpu))
        return lines


def gpu_name(deadline: Deadline) -> str:
    if not shutil.which("nvidia-smi"):
        return "an unknown GPU"
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    return ", ".join(sorted(set(run(query, deadline.within(10)).output.splitlines())))


def time_networks(tally: Tally, deadline: Deadline, scratch: Path, small: bool) -> None:
    gpu = gpu_name(deadline)
    timings = Timings(tally, deadline, scratch, small)
    for name in NETWORKS:
        timings.prepare(name)
    # What matters most comes first, as time may run out.
    for precision in PRECISIONS:
        for name in timings.heads:
            timings.time_thaw(name, precision)
    for precision in PRECISIONS:
        for mode in MODES:
            timings.time_torch(precision, mode)
    print(LEGEND, f"On {gpu}:", *timings.table(), "", *timings.targets(gpu), "", sep="\n")
