"""Measures `thaw run --jsonl`: its memory as the pictures multiply, and what decoding ahead gains."""

import argparse
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]
CLASSIFIER = [str(ROOT / "tests/data/shapes.pb"), "--preprocess", "tf"]
MOST_LINKS = 50_000  # to one file
MOST_RUN = 10_000


def jpeg(width: int, height: int) -> bytes:
    """The demo's picture, with grain as in a photograph."""
    smooth = np.asarray(Image.open(ROOT / "demo/shapes.png").convert("RGB").resize((width, height)))
    grainy = smooth + np.random.default_rng(0).normal(0, 6, smooth.shape)
    file = io.BytesIO()
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
    return file.getvalue()


def fill(folder: Path, count: int, picture: bytes) -> None:
    folder.mkdir()
    for i in range(count):
        if i % MOST_LINKS == 0:
            original = folder / f"{i:08}.jpg"
            original.write_bytes(picture)
        else:
            os.link(original, f"{folder}/{i:08}.jpg")


def run(model: list[str], folder: Path, out: Path, cores: int) -> tuple[float, float]:
    """Seconds, and peak resident megabytes. GNU time starts it, as a child of Python would count Python's."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    words = ["taskset", "-c", allowed, "time", "-f", "%M", str(ROOT / "build/thaw"), "run", *model]
    start = time.perf_counter()
    done = subprocess.run([*words, str(folder), "--jsonl", str(out)], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def memory(scratch: Path, counts: list[int]) -> None:
    """Of a large folder only the end is run: the pictures are all alike, so the other lines are copied."""
    print("pictures  peak MB  resuming, MB")
    for count in counts:
        folder, out = scratch / str(count), scratch / f"{count}.jsonl"
        fill(folder, count, jpeg(64, 48))
        is_run = count <= MOST_RUN
        first = run(CLASSIFIER, folder if is_run else folder / "00000000.jpg", out, 2)[1]
        line = out.read_text().partition("\n")[0] + "\n"
        with out.open("w") as file:
            file.writelines(line.replace("00000000.jpg", f"{i:08}.jpg") for i in range(count - 100))
        again = run(CLASSIFIER, folder, out, 2)[1]
        print(f"{count:8}  {f'{first:.1f}' if is_run else '':>7}  {again:12.1f}", flush=True)


def overlap(scratch: Path, model: list[str], count: int) -> None:
    folder, out = scratch / "pictures", scratch / "out.jsonl"
    fill(folder, count, jpeg(1920, 1080))
    print("threads  cores  pictures/s")
    for threads, cores in (1, 1), (1, 2), (2, 2):
        seconds = []
        for _ in range(3):
            seconds.append(run([*model, f"--threads={threads}"], folder, out, cores)[0])
            out.unlink()
        print(f"{threads:7}  {cores:5}  {count / np.median(seconds):10.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "overlap"])
    parser.add_argument(
        "--counts", type=int, nargs="+", default=[100, 1000, 10_000, 100_000, 1_000_000], help="for memory"
    )
    parser.add_argument("--count", type=int, default=100, help="for overlap")
    parser.add_argument("--model", nargs=argparse.REMAINDER, help="for overlap: a model and its options")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "memory":
            memory(Path(scratch), arguments.counts)
        else:
            overlap(Path(scratch), arguments.model or [str(ROOT / "demo/retinanet.h5")], arguments.count)


if __name__ == "__main__":
    main()
