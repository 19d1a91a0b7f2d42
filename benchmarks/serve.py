"""Puts `thaw serve` under load from wrk, on the loopback, and checks every answer. See docs/serve.md."""

import argparse
import contextlib
import io
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
THAW = HERE.parent / "build" / "thaw"
CONNECTIONS = 64
QUEUE = 24
OVERLOAD = 2.5  # so that an error in the capacity still leaves twice it
TOLERANCE = 2e-4
WRK_THREADS = 2  # each has its own input, so that an answer which goes astray shows


def output_of(*words: object) -> str:
    return subprocess.check_output(list(map(str, words)), text=True)


@contextlib.contextmanager
def serving(model: Path, *options: str) -> Iterator[tuple[str, int]]:
    """Gives the model's address and the server's process."""
    words = [str(THAW), "serve", str(model), "--json", "--rest_api_port=0", *options]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield json.loads(process.stdout.readline())["model"], process.pid
        finally:
            process.terminate()


def wrk(url: str, folder: Path, seconds: int, connections: int, pause: float = 0) -> dict[str, float]:
    """After each answer a connection waits for `pause` seconds on average."""
    options = f"-t{WRK_THREADS} -c{connections} -d{seconds}s --timeout=10s".split()
    text = output_of(
        "wrk", *options, "-s", HERE / "serve.lua", f"{url}:predict", "--", folder, round(1e3 * pause)
    )
    counts: dict[str, float] = json.loads(text.splitlines()[-1])
    if counts["other"] or counts["timeouts"] or counts["dropped"]:
        sys.exit(f"there were answers other than 200 and 503, or none: {counts}")
    return counts


def rate(counts: dict[str, float]) -> float:
    return counts["ok"] / counts["seconds"]


def offered(counts: dict[str, float]) -> float:
    return (counts["ok"] + counts["refused"]) / counts["seconds"]


def capacity_of(url: str, folder: Path, seconds: int) -> float:
    """With the queue nearly full, so that the server never waits for wrk."""
    capacity = rate(wrk(url, folder, seconds, QUEUE))
    time.sleep(1.5 * QUEUE / capacity)  # for the requests that wrk left behind
    return capacity


def pause_for(target: float, url: str, folder: Path) -> float:
    """The connections that are not in the queue make the rate; a trial shows how long each takes besides."""
    free = CONNECTIONS - QUEUE
    trial = wrk(url, folder, 4, CONNECTIONS, free / target)
    return max(0.001, 2 * free / target - free / offered(trial))


def write_bodies(model: Path, folder: Path) -> None:
    """Seeded inputs, with a batch of one, and what `thaw run` answers to each."""
    inputs = json.loads(output_of(THAW, "inspect", model, "--json"))["inputs"]
    random = np.random.default_rng(0)
    for number in range(WRK_THREADS):
        shapes = {each["name"]: [dim or 1 for dim in each["shape"]] for each in inputs}
        arrays = {name: number + random.random(shape, np.float32) for name, shape in shapes.items()}
        with open(folder / f"{number}.body", "wb") as body:
            np.savez(body, allow_pickle=False, **arrays)
        output_of(THAW, "run", model, folder / f"{number}.body", "-o", folder / f"{number}.npz")
    if error(folder / "0.npz", folder / "1.npz") <= 10 * TOLERANCE:
        sys.exit("the model's answers to the two inputs are too alike to tell apart")


def error(answer: Path, expected: Path) -> float:
    given = np.load(io.BytesIO(answer.read_bytes()))
    return float(
        np.max([np.abs(given[name] - y).max() / np.abs(y).max() for name, y in np.load(expected).items()])
    )


def check_answers(folder: Path) -> None:
    errors = [error(each, folder / f"{each.name[0]}.npz") for each in folder.glob("*.answer.*")]
    print(f"{len(errors)} distinct answers, with an error of at most {np.max(errors):.1e}")
    if not np.max(errors) <= TOLERANCE:
        sys.exit("an answer was wrong")


def throughput(model: Path, folder: Path, seconds: int, options: list[str]) -> None:
    write_bodies(model, folder)
    benched, served = [], []
    with serving(model, *options) as (url, _):
        capacity_of(url, folder, 1)
        for _ in range(3):
            bench = output_of(THAW, "bench", model, folder / "0.body", "--json", f"--seconds={seconds}")
            benched.append(json.loads(bench)["runs_per_second"])
            served.append(capacity_of(url, folder, seconds))
    check_answers(folder)
    for name, rates in ("thaw bench", benched), ("thaw serve", served):
        print(f"{name}: {statistics.median(rates):.1f} a second, from {min(rates):.1f} to {max(rates):.1f}")
    print(f"share: {statistics.median(served) / statistics.median(benched):.0%}")


def resident_megabytes(process: int) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) // 1024


def overload(model: Path, folder: Path, seconds: int, options: list[str]) -> None:
    write_bodies(model, folder)
    base = folder / "versions"
    for version in base / "1", folder / "2":
        version.mkdir(parents=True)
        shutil.copy(model, version)
    with serving(base, f"--max-queue={QUEUE}", *options) as (url, process):
        capacity_of(url, folder, 1)
        capacity = capacity_of(url, folder, 4)
        pause = pause_for(OVERLOAD * capacity, url, folder)
        memory = []

        def watch() -> None:
            for tenth in range(10):
                if tenth == 5:
                    (folder / "2").rename(base / "2")
                time.sleep(0.099 * seconds)
                memory.append(resident_megabytes(process))

        watcher = threading.Thread(target=watch)
        watcher.start()
        counts = wrk(url, folder, seconds, CONNECTIONS, pause)
        watcher.join()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            status = json.load(response)["model_version_status"]
    check_answers(folder)
    print(f"capacity {capacity:.1f} a second; offered {offered(counts):.1f}; answered {rate(counts):.1f}")
    print(f"200: {counts['ok']}; 503: {counts['refused']}; the longest took {counts['longest']:.2f} s")
    print(f"resident MiB after each tenth, with a new version after the fifth: {memory}")
    if [(each["version"], each["state"]) for each in status] != [("2", "AVAILABLE"), ("1", "END")]:
        sys.exit(f"the new version did not take over: {status}")


def small(model: Path, folder: Path, seconds: int, options: list[str]) -> None:
    instances = [[1.0, 2.0, 5.0], [3.0, 4.0, 7.0]]
    for number, values in enumerate(instances):
        (folder / f"{number}.body").write_text(json.dumps({"instances": values}))
    with serving(model, *options) as (url, _):
        for connections in CONNECTIONS, WRK_THREADS:
            print(f"{connections} connections: {rate(wrk(url, folder, seconds, connections)):.0f} a second")
    for number, values in enumerate(instances):
        answers = [json.loads(each.read_text()) for each in folder.glob(f"{number}.answer.*")]
        if answers != [{"predictions": [x / 2 + 2 for x in values]}]:
            sys.exit(f"an answer was wrong: {answers}")


def main() -> None:
    checks = {"throughput": throughput, "overload": overload, "half_plus_two": small}
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the server.")
    parser.add_argument("check", choices=checks)
    parser.add_argument("model", type=Path, help="a file with float32 inputs; or half_plus_two")
    parser.add_argument("--seconds", type=int, default=5)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        checks[arguments.check](arguments.model, Path(folder), arguments.seconds, options)


if __name__ == "__main__":
    main()
