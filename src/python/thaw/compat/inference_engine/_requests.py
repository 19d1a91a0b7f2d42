"""A loaded network, and the requests that run it."""

import enum
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

import thaw

from .. import _note
from ._arrays import Blob, Port, as_blob, dtype_of, saturated
from ._network import IENetwork
from ._recipe import RecipeGuard

Arrays: TypeAlias = dict[str, NDArray[Any]]
Inputs: TypeAlias = Mapping[str, ArrayLike] | None

# One run uses every core; a second request hides the time that the caller takes between two.
OPTIMAL_REQUESTS = 2


class StatusCode(enum.IntEnum):
    OK = 0
    GENERAL_ERROR = -1
    REQUEST_BUSY = -8
    RESULT_NOT_READY = -9
    INFER_NOT_STARTED = -11


class WaitMode(enum.IntEnum):
    RESULT_READY = -1
    STATUS_ONLY = 0


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None or milliseconds < 0 else milliseconds / 1000


class InferRequest:
    """One run at a time, with input arrays that keep their contents from one run to the next."""

    def __init__(self, network: "ExecutableNetwork") -> None:
        self._session = network._model.session()
        self._input_ports, self._output_ports = network.inputs, network.outputs
        self._input_types = {spec.name: spec.dtype for spec in network._model.inputs}
        self._guard = network._guard
        self._changed = network._changed  # guards the rest
        self._inputs = {name: port.zeros() for name, port in network.inputs.items()}
        self._outputs = {name: port.zeros() for name, port in network.outputs.items()}
        self._status = StatusCode.INFER_NOT_STARTED
        self._error: BaseException | None = None
        self._callback: Callable[[], object] | None = None
        self._threads_in_callback: list[int] = []
        self.latency = 0.0  # of the last run, in milliseconds

    @property
    def inputs(self) -> Arrays:
        """The arrays themselves, to be filled in place."""
        return dict(self._inputs)

    @property
    def outputs(self) -> Arrays:
        """Copies, once a run that is under way has ended."""
        with self._changed:
            self._changed.wait_for(self._has_ended)
            if self._error:
                raise self._error
            return {name: array.copy() for name, array in self._outputs.items()}

    @property
    def input_blobs(self) -> dict[str, Blob]:
        return {name: as_blob(array) for name, array in self._inputs.items()}

    @property
    def output_blobs(self) -> dict[str, Blob]:
        return {name: as_blob(array) for name, array in self.outputs.items()}

    def set_blob(self, blob_name: str, blob: Blob, preprocess_info: None = None) -> None:
        if preprocess_info is not None or blob_name in self._output_ports:
            raise thaw.UnsupportedError("set_blob takes only an input's blob, with no preprocess_info")
        self._port(blob_name)
        self._inputs[blob_name] = blob.buffer

    def set_completion_callback(self, py_callback: Callable[[int, Any], object], py_data: Any = None) -> None:
        """`py_callback(status, py_data)` follows each `async_infer`, and may start another."""
        self._callback = lambda: py_callback(int(self._status), py_data)

    def infer(self, inputs: Inputs = None) -> None:
        self._infer(inputs)

    def async_infer(self, inputs: Inputs = None) -> None:
        """Starts a run, once this request's last has ended. The arrays are copied."""
        self._start(inputs)

    def wait(self, timeout: float | None = None) -> int:
        """The status after at most `timeout` milliseconds; -1 or None has no limit. A failed run raises."""
        with self._changed:
            if not self._changed.wait_for(self._is_idle, _seconds(timeout)):
                return int(StatusCode.RESULT_NOT_READY)
            if self._error:
                raise self._error
            return int(self._status)

    def get_perf_counts(self) -> dict[str, dict[str, Any]]:
        _note("get_perf_counts is empty; `thaw bench MODEL --profile` times each layer")
        return {}

    def set_batch(self, size: int) -> None:
        if any(len(port.shape) > 1 and port.shape[0] != size for port in self._input_ports.values()):
            raise thaw.UnsupportedError(
                "set_batch is not supported; set the network's batch_size, and load it"
            )

    def _port(self, name: str) -> Port:
        if name not in self._input_ports:
            raise thaw.InputError(f"there is no input {name!r}; the inputs are {list(self._input_ports)}")
        return self._input_ports[name]

    def _fill(self, name: str, array: NDArray[Any]) -> None:
        """As the original did, this broadcasts and casts whatever numpy can."""
        port = self._port(name)
        if -1 in port.shape:
            missing = (1,) * (len(port.shape) - array.ndim)
            self._inputs[name] = array.astype(dtype_of(port.precision)).reshape(missing + array.shape)
            return
        try:
            self._inputs[name][...] = array
        except ValueError:
            is_interleaved = len(port.shape) == 4 and array.shape[-1:] == (port.shape[1],)
            advice = "; put its channels first, as in image.transpose(2, 0, 1)" if is_interleaved else ""
            raise thaw.InputError(
                f"input {name!r} takes {port.precision}{port.shape}, and was fed "
                f"{array.dtype}{list(array.shape)}{advice}"
            ) from None

    def _begin(self, inputs: Inputs, *, copies: bool) -> Arrays:
        with self._changed:
            self._changed.wait_for(self._has_ended)
            for name, value in (inputs or {}).items():
                self._fill(name, np.asarray(value))
            self._guard.check(self._inputs, stacklevel=4)
            feeds = {name: a.astype(self._input_types[name], copy=copies) for name, a in self._inputs.items()}
            self._status, self._error = StatusCode.RESULT_NOT_READY, None
            self._started = time.perf_counter()
            return feeds

    def _end(self, outputs: Callable[[], Arrays]) -> None:
        status = StatusCode.GENERAL_ERROR
        try:
            results = outputs()
            self._outputs = {
                name: saturated(results[name], dtype_of(port.precision))
                for name, port in self._output_ports.items()
            }
            status = StatusCode.OK
        except BaseException as error:
            self._error = error
        self.latency = (time.perf_counter() - self._started) * 1000
        with self._changed:
            self._status = status
            self._changed.notify_all()

    def _infer(self, inputs: Inputs) -> Arrays:
        feeds = self._begin(inputs, copies=False)
        self._end(lambda: self._session.run(feeds))
        return self.outputs

    def _start(self, inputs: Inputs) -> None:
        # The caller may fill the arrays with the next frame at once.
        self._session.run_async(self._begin(inputs, copies=True)).add_done_callback(self._finish)

    def _finish(self, future: Future[Arrays]) -> None:
        self._threads_in_callback.append(threading.get_ident())
        try:
            self._end(future.result)
            if self._callback:
                self._callback()
        finally:
            with self._changed:
                self._threads_in_callback.remove(threading.get_ident())
                self._changed.notify_all()

    def _has_ended(self) -> bool:
        return self._status != StatusCode.RESULT_NOT_READY

    def _is_idle(self) -> bool:
        """The callback is part of a run, except to the callback itself."""
        calling = self._threads_in_callback
        return self._has_ended() and (not calling or threading.get_ident() in calling)


class ExecutableNetwork:
    """What `IEPlugin.load` and `IECore.load_network` return."""

    def __init__(self, network: IENetwork, num_requests: int, config: Mapping[str, str]) -> None:
        if num_requests < 0:
            raise thaw.InputError(
                f"num_requests must be positive, or 0 for a good number, not {num_requests}"
            )
        self._name, self._config = network.name, dict(config)
        self._model, self.inputs, self.outputs = network._snapshot(int(config["CPU_THREADS_NUM"]))
        self.input_info = self.inputs
        self._guard = RecipeGuard(self._model, network._notes)
        self._changed = threading.Condition()
        self.requests = [InferRequest(self) for _ in range(num_requests or OPTIMAL_REQUESTS)]

    def infer(self, inputs: Inputs = None) -> Arrays:
        """Runs the first request, and returns its outputs by name."""
        return self.requests[0]._infer(inputs)

    def start_async(self, request_id: int, inputs: Inputs = None) -> InferRequest:
        if request_id not in range(len(self.requests)):
            raise thaw.InputError(f"there is no request {request_id!r}; num_requests is {len(self.requests)}")
        self.requests[request_id]._start(inputs)
        return self.requests[request_id]

    def wait(self, num_requests: int | None = None, timeout: float | None = None) -> int:
        """Until that many requests, by default all, are idle, or `timeout` milliseconds have passed."""
        wanted = len(self.requests) if num_requests is None else min(num_requests, len(self.requests))
        with self._changed:
            is_done = self._changed.wait_for(
                lambda: sum(request._is_idle() for request in self.requests) >= wanted, _seconds(timeout)
            )
        return int(StatusCode.OK if is_done else StatusCode.RESULT_NOT_READY)

    def get_idle_request_id(self) -> int:
        """-1 if all are busy."""
        with self._changed:
            return next((i for i, request in enumerate(self.requests) if request._is_idle()), -1)

    def get_metric(self, metric_name: str) -> Any:
        metrics = {"NETWORK_NAME": self._name, "OPTIMAL_NUMBER_OF_INFER_REQUESTS": OPTIMAL_REQUESTS}
        return find_metric(metrics, self._config, metric_name)

    def get_config(self, config_name: str) -> str:
        return str(look_up(self._config, config_name))

    def export(self, model_file: str) -> NoReturn:
        raise thaw.UnsupportedError("export is not supported; `thaw convert MODEL -o OUT.thaw` writes a plan")


def look_up(values: Mapping[str, Any], name: str) -> Any:
    if name not in values:
        raise thaw.UnsupportedError(f"{name} is not supported; there are {', '.join(values)}")
    return values[name]


def find_metric(metrics: Mapping[str, Any], config: Mapping[str, str], name: str) -> Any:
    lists = {"SUPPORTED_METRICS": list(metrics), "SUPPORTED_CONFIG_KEYS": list(config)}
    return look_up({**metrics, **lists}, name)
