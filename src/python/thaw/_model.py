import math
import operator
import os
import pathlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _live, _thaw
from ._futures import RunFuture
from ._pictures import Detection, Picture, ScoredClass, plain_picture

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Dims: TypeAlias = Sequence[int | None]
Feeds: TypeAlias = Mapping[str, ArrayLike] | ArrayLike | None
Outputs: TypeAlias = dict[str, NDArray[Any]]

_NUMPY_TYPES = {"string": "object", "bfloat16": "float32"}


class TensorSpec(NamedTuple):
    """An input or an output. An open dimension is None, as is a shape of unknown rank."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None


class _Runner:
    """Runs a model on one set of variables: a session's, or with None the model's own."""

    def __init__(self, engine: _thaw.Engine, state: _thaw.SessionState | None) -> None:
        self._engine = engine
        self._state = state

    def run(
        self,
        feeds: Feeds = None,
        signature: str | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        on_device: bool = False,
    ) -> Outputs:
        """Runs the model on arrays by input name, or on one array, and returns its outputs by name.

        The calls of a model with state take turns, and each continues from the last.

        Args:
            out: Arrays to write outputs to, by name, each of exactly its output's type and shape.
            timeout: The seconds after which the run ends with `TimedOutError`.
            on_device: Leaves the outputs on the GPU, as objects for any library's `from_dlpack`.
        """
        stop = None if timeout is None else _thaw.Stop(float(timeout), False)
        buffers = dict(out) if out else None
        return self._engine.run(_as_dict(feeds), signature, self._state, buffers, stop, bool(on_device))

    def run_async(
        self,
        feeds: Feeds = None,
        signature: str | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        on_device: bool = False,
    ) -> Future[Outputs]:
        """Like `run`, on one of Thaw's threads. Leave the arrays as they are until the future is done.

        The future's `cancel` also stops a run that has begun. `timeout` counts from this call.
        """
        stop = _thaw.Stop(math.inf if timeout is None else float(timeout), True)
        given = dict(feeds) if isinstance(feeds, Mapping) else feeds
        buffers = dict(out) if out else None
        run = partial(self._engine.run, given, signature, self._state, buffers, stop, bool(on_device))
        future = RunFuture[Outputs](stop)
        self._engine.start(self._state, partial(future._fulfil, run))
        return future

    def reset(self) -> None:
        """Gives the variables their saved values again."""
        (self._state or self._engine).reset()


class Session(_Runner):
    """A model's variables, apart from those of its other sessions. It serves one caller at a time."""

    __module__ = "thaw"

    def __init__(self, model: "Model") -> None:
        super().__init__(model._engine, _thaw.SessionState())

    def __reduce__(self) -> NoReturn:
        raise TypeError("a thaw.Session cannot be pickled; pickle its model, and start a session from that")


class Model(_Runner):
    """What `load` returns. Any number of threads may use it at once."""

    __module__ = "thaw"

    def __init__(self, engine: _thaw.Engine, machine: dict[str, Any]) -> None:
        super().__init__(engine, None)
        self._machine = machine  # the options of `load` that a plan does not hold

    @property
    def inputs(self) -> list[TensorSpec]:
        """The inputs of the default signature."""
        return [_spec(*spec) for spec in self._engine.inputs()]

    @property
    def outputs(self) -> list[TensorSpec]:
        """The outputs of the default signature."""
        return [_spec(*spec) for spec in self._engine.outputs()]

    @property
    def signatures(self) -> list[str]:
        """The signatures that `run` takes, the default one first."""
        return self._engine.signatures()

    @property
    def measured_error(self) -> float | None:
        """In int8, the largest difference from fp32 on samples that it was not calibrated on.

        It is a share of an output's largest value.
        """
        return self._engine.measured_error()

    def detect(self, picture: Picture, threshold: float = 0.5) -> list[Detection]:
        """What a detector finds, best first.

        `picture` is the path or the bytes of a JPEG or PNG file, a PIL image, or uint8 pixels in RGB order.
        """
        found = self._engine.detect(plain_picture(picture), float(threshold))
        return [Detection(box, score, label, name or None) for box, score, label, name in found]

    def classify(self, picture: Picture, top: int = 5) -> list[ScoredClass]:
        """A classifier's `top` classes, best first. `picture` is as for `detect`."""
        found = self._engine.classify(plain_picture(picture), operator.index(top))
        return [ScoredClass(score, label, name or None) for score, label, name in found]

    def session(self) -> Session:
        """A new session, whose variables have their saved values."""
        return Session(self)

    def save(self, path: Path, *, opset: int | None = None, layout: str | None = None) -> None:
        """Writes a plan (.thaw), ONNX (.onnx), OpenVINO IR (.xml) or a frozen graph (.pb), as it was loaded.

        ONNX has the opset 18 unless told. With `layout="nchw"` pictures go into ONNX and IR channels-first.
        Variables get their saved values, not those that runs have given them.
        """
        self._engine.save(os.fsencode(path), opset or 0, (layout or "").encode())

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the model's plan, so it needs none of the files that the model came from."""
        return Model._from_plan, (self._plan(), self._machine)

    def _plan(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            plan = pathlib.Path(folder, "model.thaw")
            self.save(plan)
            return plan.read_bytes()

    @classmethod
    def _from_plan(cls, plan: bytes, machine: dict[str, Any]) -> "Model":
        """Pickles hold this method's name."""
        return load(_File(b"the pickled model", plan), **machine)

    def __repr__(self) -> str:
        inputs, outputs = ([spec.name for spec in specs] for specs in (self.inputs, self.outputs))
        return f"<thaw.Model from {inputs} to {outputs}>"


def load(
    path: Path | Any,
    *,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    shape: Mapping[str, Dims] | Dims | None = None,
    set: Mapping[str, ArrayLike] | None = None,
    weights: Path | None = None,
    signature: str | None = None,
    tags: Iterable[str] | None = None,
    precision: str = "fp32",
    calibrate: Path | None = None,
    max_error: float | None = None,
    device: str = "cpu",
    workspace: int | str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
    timeout: float | None = None,
    detections: str | None = None,
    anchors: Path | None = None,
    preprocess: str | None = None,
    channels: str | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    resize: str | None = None,
    orientation: str | None = None,
    labels: Path | None = None,
) -> Model:
    """Loads a model's file or folder, whose format is recognised by its content.

    In place of a path it takes a GraphDef; or a Keras model, a tf.function or a concrete function, which the
    caller's own TensorFlow traces, custom layers and all.

    Args:
        inputs, outputs: Any tensors of the graph, which is cut there.
        shape: Dimensions to fix, by input name; None or -1 leaves one open.
        set: Inputs to turn into constants, such as {"is_training": False}.
        weights: The checkpoint of a graph that is stored apart from its weights.
        signature, tags: Which part of a SavedModel.
        precision: "fp32", "fp16" or "int8".
        calibrate: For int8, a folder of typical pictures, or an .npz or .npy of inputs.
        max_error: For int8, keeps layers in fp32 until the error is within this share, such as 0.02.
        device: "cpu", "cuda" or "cuda:N".
        workspace: On a GPU, the most scratch memory of one layer: bytes, or a size such as "256M".
        threads: By default, the cores that this process may use.
        max_memory: The most that the model's tensors take at one time, with the outputs that the caller still
            holds: bytes, or a size such as "2G".
        timeout: The seconds after which loading ends with `TimedOutError`. A run has its own.
        detections: "boxes" or "table", as the outputs that `run` gives for a detector.
        anchors: The config.ini that a RetinaNet's raw heads were trained with.
        preprocess, channels, mean, std, resize, orientation: How `detect` and `classify` prepare a picture.
        labels: A file of class names.
    """
    with _as_file(path) as file:
        engine = _thaw.Engine(
            file.path,
            file.contents,
            file.hidden_path,
            _names(inputs) or file.inputs,
            _names(outputs) or file.outputs,
            _shapes(shape),
            {name: _as_text(value) for name, value in (set or {}).items()},
            os.fsencode(weights or ""),
            signature or "",
            _names(tags),
            precision,
            device,
            operator.index(threads or 0),
            {
                "calibrate": os.fsencode(calibrate or ""),
                "max_error": None if max_error is None else float(max_error),
                "max_memory": None if max_memory is None else str(max_memory),
                "timeout": None if timeout is None else float(timeout),
                "workspace": None if workspace is None else str(workspace),
                "detections": detections or "",
                "anchors": os.fsencode(anchors or ""),
                "preprocess": preprocess or "",
                "channels": channels or "",
                "mean": _numbers(mean),
                "std": _numbers(std),
                "resize": resize or "",
                "orientation": orientation or "",
                "labels": os.fsencode(labels or ""),
            },
        )
    machine = {"device": device, "workspace": workspace, "threads": threads, "max_memory": max_memory}
    return Model(engine, {"precision": precision, **machine})


@dataclass
class _File:
    """What the engine loads. With `contents` or `hidden_path`, `path` is only its name in messages."""

    path: bytes
    contents: bytes | None = None
    hidden_path: bytes = b""
    # A SavedModel sorts these names; this is their order.
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


@contextmanager
def _as_file(source: Any) -> Iterator[_File]:
    if isinstance(source, str | bytes | os.PathLike):
        yield _File(os.fsencode(source))
    elif isinstance(source, _File):
        yield source
    elif _live.is_graph_def(source):
        yield _File(b"the GraphDef", source.SerializeToString())
    else:
        with tempfile.TemporaryDirectory() as folder:
            names = _live.export(source, folder)
            yield _File(
                b"the traced model", None, os.fsencode(folder), list(names.inputs), list(names.outputs)
            )


def _as_dict(feeds: Feeds) -> object:
    """The compiled module knows no mapping but dict; what `numpy.load` returns is another."""
    return feeds if isinstance(feeds, (dict, np.ndarray)) or not isinstance(feeds, Mapping) else dict(feeds)


def _spec(name: str, dtype: str, dims: list[int] | None) -> TensorSpec:
    shape = None if dims is None else tuple(None if dim < 0 else dim for dim in dims)
    return TensorSpec(name, np.dtype(_NUMPY_TYPES.get(dtype, dtype)), shape)


def _names(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _numbers(values: ArrayLike | None) -> list[float]:
    return [] if values is None else [float(value) for value in np.ravel(values)]


def _shapes(shape: Mapping[str, Dims] | Dims | None) -> dict[str, list[int]]:
    if shape is None:
        return {}
    named = shape if isinstance(shape, Mapping) else {"": shape}
    return {
        name: [-1 if dim is None else operator.index(dim) for dim in dims] for name, dims in named.items()
    }


def _as_text(value: ArrayLike) -> str | bytes:
    """A value as `--set` takes it."""
    if isinstance(value, str | bytes):
        return value
    return ",".join(str(x).lower() if isinstance(x, bool) else str(x) for x in np.ravel(value).tolist())
