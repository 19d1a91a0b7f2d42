"""Runs a model on the columns of a table, so that each row has its own results."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError
from ._model import Model

Columns: TypeAlias = dict[str, Any]
Found: TypeAlias = list[dict[str, Any]]


def other_columns(batch: Columns, used: Collection[str], added: Collection[str]) -> Columns:
    kept = {name: column for name, column in batch.items() if name not in used}
    if taken := [name for name in added if name in kept]:
        raise InputError(f"the results would replace the columns {taken}; rename or drop those first")
    return kept


def find_in_pictures(
    find: Callable[[Any], Sequence[Any]], pictures: Sequence[Any]
) -> tuple[list[Found | None], list[str | None]]:
    """What is found in each picture, and what is wrong with it. Raises what would be wrong with any."""

    def attempt(picture: Any) -> tuple[Found | None, str | None]:
        try:
            return [each._asdict() for each in find(picture)], None
        except InputError as error:
            return None, str(error)

    @cache
    def error_of_sound_picture() -> str | None:
        return attempt(np.full((227, 301, 3), 128, np.uint8))[1]

    outcomes = []
    for picture in pictures:
        found, error = attempt(picture)
        if error is not None and error == error_of_sound_picture():
            raise InputError(error)
        outcomes.append((found, error))
    return [found for found, _ in outcomes], [error for _, error in outcomes]


def run_on_columns(model: Model, batch: Columns) -> Columns:
    """`batch` with the model's outputs in place of its inputs."""
    sources = _sources(model, batch)
    kept = other_columns(batch, sources.values(), [spec.name for spec in model.outputs])
    feeds = {name: batch[column] for name, column in sources.items()}
    count = len(next(iter(feeds.values())))
    if count == 0:
        return kept
    shapes = {spec.name: spec.shape for spec in model.inputs if spec.name in feeds and spec.shape is not None}

    # Each run has a session of its own, so that state cannot make a batch that is retried differ.
    if any(len(shape) == _rank_of_row(feeds[name]) for name, shape in shapes.items()):
        rows = [
            model.session().run({name: column[i] for name, column in feeds.items()}) for i in range(count)
        ]
        return kept | {name: [row[name][()] for row in rows] for name in rows[0]}
    fixed = next((shape[0] for shape in shapes.values() if shape and shape[0]), None)
    step = fixed or (1 if any(map(_is_ragged, feeds.values())) else count)
    parts = [_run_rows(model, feeds, range(start, start + step), count) for start in range(0, count, step)]
    if len(parts) == 1:
        return kept | parts[0]
    return kept | {name: [row for part in parts for row in part[name]] for name in parts[0]}


def _sources(model: Model, batch: Columns) -> dict[str, str]:
    """The column of each input that has one."""
    names = [spec.name for spec in model.inputs]
    if len(names) == len(batch) == 1:
        return {names[0]: next(iter(batch))}
    if named := {name: name for name in names if name in batch}:
        return named
    raise InputError(
        f"none of the columns {list(batch)} is named as one of the inputs {names}; rename them, or name a "
        "column of pictures in `detect` or `classify`"
    )


def _rank_of_row(column: NDArray[Any]) -> int:
    return int(np.ndim(column[0]))


def _is_ragged(column: NDArray[Any]) -> bool:
    return column.ndim == 1 and len({np.shape(row) for row in column if isinstance(row, np.ndarray)}) > 1


def _run_rows(model: Model, feeds: Columns, rows: range, count: int) -> Columns:
    """The last of the `count` rows stands in for those past it, which a fixed batch needs."""
    outputs = model.session().run({name: _take(column, rows, count) for name, column in feeds.items()})
    for name, array in outputs.items():
        if array.shape[:1] != (len(rows),):
            raise InputError(
                f"the output {name!r} has the shape {array.shape}, and so no part for each of {len(rows)} "
                "rows; choose others with `outputs` of `thaw.load`"
            )
    return {name: array[: count - rows.start] for name, array in outputs.items()}


def _take(column: NDArray[Any], rows: range, count: int) -> NDArray[Any]:
    part = column[rows.start : rows.stop] if rows.stop <= count else column[np.minimum(rows, count - 1)]
    return np.stack(list(part)) if part.ndim == 1 and isinstance(part[0], np.ndarray) else part
