"""Runs a model over a Ray dataset. It needs `pip install "thaw-engine[ray]"`.

>>> model = thaw.load("retinanet.h5")
>>> pictures = ray.data.read_binary_files("photos/", include_paths=True)
>>> pictures.map_batches(thaw.ray.predictor(model, detect="bytes"), batch_size=16, num_cpus=2)
"""

from collections.abc import Callable, Sequence
from typing import Any

from ._columns import Columns, find_in_pictures, other_columns, run_on_columns
from ._errors import InputError
from ._model import Model, Path, load

try:
    import pyarrow as pa
    import ray
    from ray.data.block import BlockAccessor
except ImportError as error:
    raise ImportError(f'thaw.ray needs Ray Data: pip install "thaw-engine[ray]" ({error})') from error

__all__ = ["predictor"]

_MOST_THREADS = 256  # that `load` takes

# Stated, because Arrow would infer other types for a batch in which nothing is found or nothing fails.
_CLASS = [("score", pa.float64()), ("label", pa.int64()), ("name", pa.string())]
_TYPES = {
    "classes": pa.list_(pa.struct(_CLASS)),
    "detections": pa.list_(pa.struct([("box", pa.list_(pa.float64())), *_CLASS])),
    "error": pa.string(),
}


def predictor(
    model: Model | Path,
    *,
    detect: str | None = None,
    classify: str | None = None,
    threshold: float = 0.5,
    top: int = 5,
    device: str | None = None,
) -> type:
    """A class for `Dataset.map_batches`, of which each actor loads the model once.

    The columns that are named as the model's inputs give way to its outputs, and the others stay. The model
    travels through Ray's object store, so only this process needs its files.

    Args:
        detect, classify: A column of pictures, for the model's method of that name. It gives way to
            "detections" or "classes", and to "error", which is null unless the picture is bad.
        threshold, top: For those two methods.
        device: Where the actors run the model, if not where it was loaded.
    """
    if detect is not None and classify is not None:
        raise InputError("name the column of pictures in `detect` or in `classify`, not in both")
    loaded = model if isinstance(model, Model) else load(model)
    plan = ray.put(loaded._plan())
    machine = {**loaded._machine, **({"device": device} if device else {})}

    class ThawPredictor:
        def __init__(self) -> None:
            cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
            threads = machine["threads"] or min(max(int(cpus), 1), _MOST_THREADS)
            self.model = Model._from_plan(ray.get(plan), {**machine, "threads": threads})

        def __call__(self, batch: Columns) -> Any:
            if not isinstance(batch, dict):
                raise InputError("the predictor takes numpy's arrays; leave out `batch_format`")
            if detect is not None:
                return _with_found(batch, detect, "detections", self._find)
            if classify is not None:
                return _with_found(batch, classify, "classes", self._find)
            return run_on_columns(self.model, batch)

        def _find(self, picture: Any) -> Sequence[Any]:
            self.model.reset()  # one picture has no bearing on the next
            return (
                self.model.classify(picture, top) if detect is None else self.model.detect(picture, threshold)
            )

    return ThawPredictor


def _with_found(batch: Columns, column: str, name: str, find: Callable[[Any], Sequence[Any]]) -> Any:
    if column not in batch:
        raise InputError(f"there is no column {column!r} of pictures; the columns are {list(batch)}")
    kept = other_columns(batch, [column], [name, "error"])
    found, errors = find_in_pictures(find, batch[column])
    columns = {name: pa.array(found, _TYPES[name]), "error": pa.array(errors, _TYPES["error"])}
    passed = BlockAccessor.batch_to_arrow_block(kept)
    return pa.table({**{key: passed[key] for key in kept}, **columns})
