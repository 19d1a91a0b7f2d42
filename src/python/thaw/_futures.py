"""The futures of `run_async`."""

import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import TypeVar

from . import _thaw

T = TypeVar("T")

# Thaw's threads take the GIL, so they must end while Python is still whole.
atexit.register(_thaw.close_background)


class RunFuture(Future[T]):
    """Its `cancel` also stops a run that has begun, so to its base class it is pending until it ends."""

    def __init__(self, stop: _thaw.Stop) -> None:
        super().__init__()
        self._stop = stop
        self._busy = threading.Lock()
        self._process = os.getpid()
        self._has_outcome = False

    def cancel(self) -> bool:
        """Returns once the run has let go of its arrays: False if it had ended of itself by then."""
        if os.getpid() != self._process:
            return super().cancel()  # a forked child does not have the thread that it would wait for
        self._stop.cancel()
        with self._busy:
            if self._has_outcome:
                return False
        return super().cancel()

    def running(self) -> bool:
        return self._busy.locked() and not self.done()

    def _fulfil(self, run: Callable[[], T]) -> None:
        try:
            result = self._attempt(run)
        except CancelledError:
            super().cancel()
            self.set_running_or_notify_cancel()
        except Exception as error:
            if self.set_running_or_notify_cancel():
                self.set_exception(error)
        else:
            self.set_result(result)

    def _attempt(self, run: Callable[[], T]) -> T:
        with self._busy:
            if self.cancelled():
                raise CancelledError
            result = run()
            self._has_outcome = True
            return result
