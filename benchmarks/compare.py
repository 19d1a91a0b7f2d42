"""Compares Thaw's speed and memory with those of other engines, and checks all answers against TensorFlow.

The exit status is 1 if an engine failed or gave a wrong answer.
"""

import argparse
import multiprocessing
import os
import platform
import shutil
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from engines import ENGINES
from measure import Figures, measure, proc_field, summarise

HERE = Path(__file__).resolve().parent
# Functions of models.py and further_models.py, which would bring TensorFlow into the measured processes.
MODELS = ["mobilenet_v2", "inception_v1", "resnet50", "unet", "retinanet_heads"]
FURTHER_MODELS = ["efficientnet_b0", "densenet121", "resnext50", "convnext_tiny", "deeplab_v3", "c3d", "m11"]

T = TypeVar("T")


def in_fresh_process(task: Callable[[], T]) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(task).result()


def build_case(model: str, folder: Path) -> None:
    import models

    models.build(model, folder)


def make_folder(folder: Path, sources: list[str], fill: Callable[[Path], None]) -> None:
    """Has `fill` make the folder afresh, unless it is newer than those source files."""
    if folder.exists() and all(folder.stat().st_mtime > (HERE / name).stat().st_mtime for name in sources):
        return
    print(f"making {os.path.relpath(folder)}", file=sys.stderr)
    unfinished = folder.with_suffix(".unfinished")
    for old in (folder, unfinished):
        shutil.rmtree(old, ignore_errors=True)
    unfinished.mkdir(parents=True)
    in_fresh_process(partial(fill, unfinished))
    unfinished.rename(folder)


def file_for(engine: str, case: Path) -> Path:
    """The file that the engine loads, converted now if need be."""
    convert, name = ENGINES[engine].convert, ENGINES[engine].file
    make_folder(case / engine, ["engines.py"], partial(convert, case))
    return case / engine / name


def compare(case: Path, args: argparse.Namespace) -> tuple[dict[str, Figures], dict[str, str]]:
    """The figures of the engines that ran, and why the others did not."""
    rounds: dict[str, list[Figures]] = {engine: [] for engine in args.engines}
    failures = {}
    # The engines take turns, so that a busy spell of the machine does not fall on one alone.
    for _ in range(args.rounds):
        for engine in list(rounds):
            try:
                task = partial(measure, engine, case, file_for(engine, case), args.threads, args.seconds)
                rounds[engine].append(in_fresh_process(task))
            except Exception as error:  # Whatever one engine does, the others still count.
                failures[engine] = f"{type(error).__name__}: {' '.join(str(error).split())}"
                del rounds[engine]
    return {engine: summarise(figures) for engine, figures in rounds.items()}, failures


def print_table(model: str, results: dict[str, Figures], failures: dict[str, str]) -> None:
    print(f"\n{model:<18}{'median ms':>11}{'first ms':>11}{'peak MB':>11}{'error':>11}")
    right = {engine: figures.median_ms for engine, figures in results.items() if figures.right}
    for engine, figures in results.items():
        print(
            f"  {engine:<16}{figures.median_ms:11.2f}{figures.first_ms:11.0f}{figures.peak_mb:11.0f}"
            f"{figures.error:11.1e}{'' if engine in right else '  wrong answers'}"
        )
    for engine, reason in failures.items():
        print(f"  {engine:<16}failed: {reason}")
    peers = [(ms, engine) for engine, ms in right.items() if engine != "thaw"]
    if "thaw" in right and peers:
        ms, peer = min(peers)
        print(f"  Thaw has {ms / right['thaw']:.2f} times the speed of the best peer, {peer}")
    sys.stdout.flush()


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip().lower() for name in text.split(",")]
        if unknown := [name for name in names if name.partition("@")[0] not in known]:
            raise argparse.ArgumentTypeError(f"unknown {unknown[0]!r}; choose from {', '.join(known)}")
        return names

    return parse


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--models", type=some_of(MODELS + FURTHER_MODELS), default=",".join(MODELS), help="which models")
    add("--engines", type=some_of(ENGINES), default=",".join(ENGINES), help="which engines")
    add("--threads", type=positive_integer, default=len(os.sched_getaffinity(0)), help="for each engine")
    add("--rounds", type=positive_integer, default=3, help="fresh processes for each engine and model")
    add("--seconds", type=float, default=2, help="of timed runs in each round")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    # TensorFlow's plain kernels are the oracle; its oneDNN kernels give other answers on some graphs.
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="2")
    cpu = proc_field("cpuinfo", "model name") or platform.machine()
    print(f"{cpu}; threads: {args.threads}; fp32", flush=True)
    all_right = True
    for model in args.models:
        case = HERE.parent / "build" / "bench" / "cases" / model
        make_folder(case, ["models.py", "further_models.py", "layers.py"], partial(build_case, model))
        results, failures = compare(case, args)
        print_table(model, results, failures)
        all_right &= not failures and all(figures.right for figures in results.values())
    return int(not all_right)


if __name__ == "__main__":
    sys.exit(main())
