"""Inputs and outputs, as the Inference Engine described them. An open dimension is -1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

import thaw

_DTYPES: dict[str, np.dtype[Any]] = {
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    "BOOL": np.dtype(bool),
}
_LAYOUTS = ["SCALAR", "C", "NC", "CHW", "NCHW", "NCDHW"]


def dtype_of(precision: str) -> np.dtype[Any]:
    if precision.upper() not in _DTYPES:
        raise thaw.InputError(f"there is no precision {precision!r}; use one of {', '.join(_DTYPES)}")
    return _DTYPES[precision.upper()]


def precision_of(dtype: np.dtype[Any]) -> str:
    for precision, known in _DTYPES.items():
        if known == dtype:
            return precision
    raise thaw.UnsupportedError(f"the Inference Engine had no tensors of {dtype}; use thaw.load")


def saturated(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A cast in which a number that an integer type cannot hold becomes its least or its greatest."""
    if dtype.kind not in "iu" or np.can_cast(array.dtype, dtype):
        return array.astype(dtype, copy=False)
    limits, wide = np.iinfo(dtype), array.astype(np.float64)
    with np.errstate(invalid="ignore"):
        result = array.astype(dtype)
    result[wide <= limits.min], result[wide >= limits.max] = limits.min, limits.max
    return result


def layout_of(rank: int) -> str:
    return _LAYOUTS[rank] if rank < len(_LAYOUTS) else "BLOCKED"


def require_plain_layout(layout: str, rank: int) -> None:
    if layout.upper() not in (layout_of(rank), "ANY", "HW"):
        raise thaw.UnsupportedError(
            f"the layout {layout} is not supported; transpose the array to {layout_of(rank)}"
        )


@dataclass
class TensorDesc:
    precision: str
    dims: Sequence[int]
    layout: str


class Blob:
    """An array with its description. `buffer` shares the memory of the array that it was given."""

    def __init__(self, tensor_desc: TensorDesc, array: NDArray[Any] | None = None) -> None:
        require_plain_layout(tensor_desc.layout, len(tensor_desc.dims))
        dtype = dtype_of(tensor_desc.precision)
        if array is not None and (array.dtype != dtype or array.size != np.prod(tensor_desc.dims)):
            raise thaw.InputError(f"an array of {array.dtype}{list(array.shape)} is not a {tensor_desc}")
        self.tensor_desc = tensor_desc
        self.buffer = np.zeros(tensor_desc.dims, dtype) if array is None else array.reshape(tensor_desc.dims)


def as_blob(array: NDArray[Any]) -> Blob:
    return Blob(TensorDesc(precision_of(array.dtype), list(array.shape), layout_of(array.ndim)), array)


class Port:
    """An input or an output: the original's InputInfo, OutputInfo, InputInfoPtr and DataPtr in one."""

    __slots__ = ("_dims", "_precision", "name")

    def __init__(self, spec: thaw.TensorSpec) -> None:
        if spec.shape is None:
            raise thaw.UnsupportedError(f"{spec.name!r} has no known number of dimensions; use thaw.load")
        self.name = spec.name
        self._dims = [-1 if dim is None else dim for dim in spec.shape]
        self._precision = "FP32" if spec.dtype.kind == "f" else precision_of(spec.dtype)

    @property
    def shape(self) -> list[int]:
        return list(self._dims)

    dims = shape

    @property
    def precision(self) -> str:
        """Of the arrays that a request takes or gives. The network computes as before."""
        return self._precision

    @precision.setter
    def precision(self, precision: str) -> None:
        self._precision = precision_of(dtype_of(precision))

    @property
    def layout(self) -> str:
        return layout_of(len(self._dims))

    @layout.setter
    def layout(self, layout: str) -> None:
        require_plain_layout(layout, len(self._dims))

    @property
    def input_data(self) -> "Port":
        return self

    @property
    def tensor_desc(self) -> TensorDesc:
        return TensorDesc(self.precision, self.shape, self.layout)

    @property
    def preprocess_info(self) -> NoReturn:
        raise thaw.UnsupportedError("preprocess_info is not supported; resize and convert the picture first")

    def zeros(self) -> NDArray[Any]:
        return np.zeros([max(dim, 0) for dim in self._dims], dtype_of(self.precision))

    def __repr__(self) -> str:
        return f"<{self.name}: {self.precision}{self.shape}>"
