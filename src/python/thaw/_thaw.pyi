from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Specs: TypeAlias = list[tuple[str, str, list[int] | None]]

version: str

def close_background() -> None: ...

class Stop:
    def __init__(self, seconds: float, is_in_background: bool, /) -> None: ...
    def cancel(self) -> None: ...

class SessionState:
    def reset(self) -> None: ...

class Engine:
    def __init__(
        self,
        path: bytes,
        contents: bytes | None,
        hidden_path: bytes,
        inputs: list[str],
        outputs: list[str],
        shapes: dict[str, list[int]],
        values: dict[str, str | bytes],
        weights: bytes,
        signature: str,
        tags: list[str],
        precision: str,
        device: str,
        threads: int,
        pictures: dict[str, str | bytes | float | list[float] | None],
        /,
    ) -> None: ...
    def signatures(self) -> list[str]: ...
    def measured_error(self) -> float | None: ...
    def inputs(self) -> _Specs: ...
    def outputs(self) -> _Specs: ...
    def save(self, path: bytes, opset: int, layout: bytes, /) -> None: ...
    def detect(
        self, picture: object, threshold: float, /
    ) -> list[tuple[tuple[float, float, float, float], float, int, str]]: ...
    def classify(self, picture: object, top: int, /) -> list[tuple[float, int, str]]: ...
    def reset(self) -> None: ...
    def start(self, session: SessionState | None, task: Callable[[], None], /) -> None: ...
    def run(
        self,
        feeds: object,
        signature: str | None,
        session: SessionState | None,
        out: dict[str, Any] | None,
        stop: Stop | None,
        /,
    ) -> dict[str, NDArray[Any]]: ...
