class Error(Exception):
    """The base of Thaw's exceptions."""

    __module__ = "thaw"


class InputError(Error, ValueError):
    """The file, an option or a feed is wrong."""

    __module__ = "thaw"


class UnsupportedError(Error, NotImplementedError):
    """The model needs something that Thaw does not implement."""

    __module__ = "thaw"


class TimedOutError(Error, TimeoutError):
    """A load or a run passed its `timeout`."""

    __module__ = "thaw"


class InternalError(Error, RuntimeError):
    """A fault of Thaw's or of the machine."""

    __module__ = "thaw"
