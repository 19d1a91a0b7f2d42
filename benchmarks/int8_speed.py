"""Times a frozen graph in Thaw's fp32, fp16 and int8, and in OpenVINO's int8 as NNCF makes it.

The graph's folder holds an input for it, as inputs.npz or inputs.npy. Conversions are kept in --cache;
delete that to make them again.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import thaw

from case import Array
from measure import proc_field

# NNCF reads this when it is imported. Its usage reporter is not installed either.
os.environ["NNCF_CI"] = "1"

SAMPLES = 16
ROUNDS = 5
PEER = "openvino int8"


def read_input(folder: Path) -> Array:
    if (folder / "inputs.npy").exists():
        return np.ascontiguousarray(np.load(folder / "inputs.npy")[0])
    with np.load(folder / "inputs.npz") as arrays:
        return np.ascontiguousarray(next(iter(arrays.values())))


def samples_like(x: Array) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.permutation(x.ravel()).reshape(x.shape) for _ in range(SAMPLES)]


def load_thaw(graph: Path, x: Array, precision: str, args: argparse.Namespace) -> Callable[[], Array]:
    plan, samples = args.cache / f"{precision}.thaw", args.cache / "samples.npy"
    if not plan.exists():
        np.save(samples, np.stack(samples_like(x)))
        thaw.load(graph, precision=precision, calibrate=samples if precision == "int8" else None).save(plan)
    model = thaw.load(plan, threads=args.threads)
    name = model.outputs[-1].name
    return lambda: model.run(x)[name]


def load_openvino(graph: Path, x: Array, args: argparse.Namespace) -> Callable[[], Array]:
    import openvino

    file = args.cache / "int8.xml"
    if not file.exists():
        import nncf

        model = nncf.quantize(
            openvino.Core().read_model(graph), nncf.Dataset(samples_like(x)), subset_size=SAMPLES
        )
        openvino.save_model(model, file, compress_to_fp16=False)
    # What is not quantised is left to OpenVINO, which takes bfloat16 where the CPU has it.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": args.threads}
    request = openvino.Core().compile_model(file, "CPU", settings).create_infer_request()
    return lambda: request.infer(x, share_inputs=True).to_tuple()[-1]


def median_ms(run: Callable[[], Array], seconds: float) -> float:
    run()
    durations: list[float] = []
    while len(durations) < 3 or sum(durations) < seconds:
        start = time.perf_counter()
        run()
        durations.append(time.perf_counter() - start)
    return 1e3 * statistics.median(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for this graph's conversions")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=2, help="of timed runs for each engine")
    parser.add_argument("--no-peer", action="store_true", help="leave OpenVINO out")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    x = read_input(args.graph.parent)
    loaders = {f"thaw {each}": partial(load_thaw, args.graph, x, each) for each in ("fp32", "fp16", "int8")}
    if not args.no_peer:
        loaders[PEER] = partial(load_openvino, args.graph, x)
    runs = {name: load(args) for name, load in loaders.items()}

    # The engines take turns, so that a busy spell of the machine does not fall on one alone.
    rounds = [
        {name: median_ms(run, args.seconds / ROUNDS) for name, run in runs.items()} for _ in range(ROUNDS)
    ]
    times = {name: statistics.median(each[name] for each in rounds) for name in runs}
    exact = runs["thaw fp32"]()
    print(f"{proc_field('cpuinfo', 'model name')}; threads: {args.threads}")
    print(f"{'':<16}{'median ms':>11}{'over int8':>11}{'error':>11}")
    for name, run in runs.items():
        got = run()
        error = np.abs(got - exact).max() / np.abs(exact).max() if got.shape == exact.shape else np.nan
        print(f"{name:<16}{times[name]:11.2f}{times[name] / times['thaw int8']:11.2f}{error:11.1e}")


if __name__ == "__main__":
    main()
