"""Builds the op against the installed TensorFlow, and loads it."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

import tensorflow as tf

from ... import _thaw
from ..._errors import InternalError

_SOURCE = Path(__file__).with_name("engine_op.c")


def load_op_library() -> None:
    library = _cached_library()
    if not library.exists():
        _build(library)
    try:
        tf.load_op_library(str(library))
    except tf.errors.OpError as error:
        raise InternalError(
            f"TensorFlow {tf.__version__} cannot load the op ({error.message}); delete {library} to have it "
            "compiled again, or use TensorFlow 2.17 or later"
        ) from None
    connect = ctypes.CDLL(str(library)).thaw_engine_op_connect
    connect.argtypes, connect.restype = [ctypes.c_char_p], ctypes.c_char_p
    if failure := connect(os.fsencode(_thaw.__file__)):
        raise InternalError(f"the op for TensorFlow cannot reach Thaw: {os.fsdecode(failure)}")


def _flags() -> list[str]:
    return [f"-I{tf.sysconfig.get_include()}", *tf.sysconfig.get_link_flags()]


def _cached_library() -> Path:
    made_from = [_SOURCE.read_bytes(), tf.__version__, tf.__git_version__, platform.machine(), _flags()]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return (
        cache.absolute()
        / "thaw"
        / f"engine_op_{hashlib.sha256(repr(made_from).encode()).hexdigest()[:16]}.so"
    )


def _build(library: Path) -> None:
    """Processes that do this at once each make a whole file, and any of them will do."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    try:
        library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=library.parent)
    except OSError as error:
        raise InternalError(
            f"the op for TensorFlow cannot be kept in {library.parent} ({error.strerror}); "
            "set XDG_CACHE_HOME to a folder that you may write to"
        ) from None
    with scratch as folder:
        built = Path(folder, library.name)
        command = [*compiler, "-O2", "-shared", "-fPIC", str(_SOURCE), "-o", str(built), *_flags(), "-ldl"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        except OSError as error:
            raise InternalError(
                f"thaw.compat.tensorrt compiles a small op for TensorFlow on first use, and cannot run the "
                f"C compiler {compiler[0]!r} ({error.strerror}); install one (`apt install gcc libc6-dev`), "
                "or name it in CC"
            ) from None
        if done.returncode:
            raise InternalError(
                f"the op does not compile against TensorFlow {tf.__version__}:\n"
                f"{shlex.join(command)}\n{done.stderr}"
            )
        built.replace(library)
