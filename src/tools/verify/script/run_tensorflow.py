"""Runs a model in TensorFlow or Keras for `thaw verify`. It needs no Thaw, and Python 3.7 or later.

The command copies these files into a private folder, beside job.json and input0.npy, input1.npy and so on.
This writes outputN.npy and innerN.npy there, numbered as the job lists them, and result.json. The other files
import TensorFlow, so they are imported late, once a Python that lacks it can be reported.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
MOST_BYTES_A_RUN = 512 << 20


def batches(inner: list[dict[str, Any]]) -> Iterator[dict[str, int]]:
    """The position of each tensor, for as many at a time as may be in memory."""
    batch: dict[str, int] = {}
    size = 0
    for position, entry in enumerate(inner):
        batch[entry["tensor"]] = position
        size += entry["bytes"]
        if size > MOST_BYTES_A_RUN or position == len(inner) - 1:
            yield batch
            batch, size = {}, 0


def first_line(error: Exception) -> str:
    """TensorFlow 2 starts with a stack trace, and gives the cause at the end."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    causes = [line for line, after in zip(lines, lines[1:]) if after.startswith("[[")]  # noqa: B905, RUF007
    return f"{type(error).__name__}: {(causes or lines)[0][:400]}"


def answer(job: dict[str, Any]) -> dict[str, str]:
    from graph_models import open_graph
    from job_data import write_array
    from keras_model import KerasModel

    model = KerasModel(job) if job["format"].startswith("Keras") else open_graph(job)
    # The outputs come from a run of their own, with nothing else fetched.
    for i, value in enumerate(model.outputs()):
        write_array(f"output{i}", value)
    try:
        for batch in batches(job["inner"]):
            for name, value in model.inner(list(batch)).items():
                write_array(f"inner{batch[name]}", value)
    except Exception as error:
        return {
            "name": model.name,
            "note": f"{model.name} did not give the inner tensors ({first_line(error)}).",
        }
    return {"name": model.name}


def main() -> dict[str, str]:
    # oneDNN's kernels and a GPU's give other answers than TensorFlow's own.
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", CUDA_VISIBLE_DEVICES="-1", KERAS_BACKEND="tensorflow")
    sys.path.insert(0, str(FOLDER))  # which PYTHONSAFEPATH leaves out
    try:
        import tensorflow as tf
        from job_data import Refusal
    except ImportError as error:
        return {"error": f"{sys.executable} cannot import TensorFlow ({error}); name another with --python"}
    job = json.loads((FOLDER / "job.json").read_text(encoding="ascii"))
    try:
        return answer(job)
    except Refusal as refusal:
        return {"error": f"{job['path']}: {refusal}"}
    except Exception as error:
        cause = f"TensorFlow {tf.__version__} cannot run it ({first_line(error)})"
        advice = "name a --python with the packages that wrote it, or use another --against"
        return {"error": f"{job['path']}: {cause}; {advice}"}


if __name__ == "__main__":
    (FOLDER / "result.json").write_text(json.dumps(main()), encoding="ascii")
