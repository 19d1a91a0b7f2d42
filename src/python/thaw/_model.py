import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _thaw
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


class Session:
    """A model's variables, apart from those of its other sessions. It serves one caller at a time."""

    __module__ = "thaw"

    def __init__(self, model: "Model") -> None:
        self._engine = model._engine
        self._state = _thaw.SessionState()

    def run(self, feeds: Feeds = None, signature: str | None = None) -> Outputs:
        """Like `Model.run`, on this session's variables."""
        return self._engine.run(_as_dict(feeds), signature, self._state)

    def reset(self) -> None:
        """Gives the variables their saved values again."""
        self._state.reset()


class Model:
    """What `load` returns. Any number of threads may use it at once."""

    __module__ = "thaw"

    def __init__(self, engine: _thaw.Engine) -> None:
        self._engine = engine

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

    def run(self, feeds: Feeds = None, signature: str | None = None) -> Outputs:
        """Runs the model on arrays by input name, or on one array, and returns its outputs by name.

        The calls of a model with state take turns, and each continues from the last.
        """
        return self._engine.run(_as_dict(feeds), signature, None)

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
        """Writes a plan (.thaw) or ONNX (.onnx), with the options that the model was loaded with.

        ONNX has the opset 18 unless told. With `layout="nchw"` its pictures go in channels-first.
        Variables get their saved values, not those that runs have given them.
        """
        self._engine.save(os.fsencode(path), opset or 0, (layout or "").encode())

    def __repr__(self) -> str:
        inputs, outputs = ([spec.name for spec in specs] for specs in (self.inputs, self.outputs))
        return f"<thaw.Model from {inputs} to {outputs}>"


def load(
    path: Path,
    *,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    shape: Mapping[str, Dims] | Dims | None = None,
    set: Mapping[str, ArrayLike] | None = None,
    weights: Path | None = None,
    signature: str | None = None,
    tags: Iterable[str] | None = None,
    precision: str = "fp32",
    device: str = "cpu",
    threads: int | None = None,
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

    Args:
        inputs, outputs: Any tensors of the graph, which is cut there.
        shape: Dimensions to fix, by input name; None or -1 leaves one open.
        set: Inputs to turn into constants, such as {"is_training": False}.
        weights: The checkpoint of a graph that is stored apart from its weights.
        signature, tags: Which part of a SavedModel.
        threads: By default, the cores that this process may use.
        detections: "boxes" or "table", as the outputs that `run` gives for a detector.
        anchors: The config.ini that a RetinaNet's raw heads were trained with.
        preprocess, channels, mean, std, resize, orientation: How `detect` and `classify` prepare a picture.
        labels: A file of class names.
    """
    engine = _thaw.Engine(
        os.fsencode(path),
        _names(inputs),
        _names(outputs),
        _shapes(shape),
        {name: _as_text(value) for name, value in (set or {}).items()},
        os.fsencode(weights or ""),
        signature or "",
        _names(tags),
        precision,
        device,
        operator.index(threads or 0),
        {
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
    return Model(engine)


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
