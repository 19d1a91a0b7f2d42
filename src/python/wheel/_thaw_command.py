"""The `thaw` command of the wheel, whose code is in the package's compiled module.

This lies outside the package, as importing that would add numpy's time and memory to every command.
"""

import ctypes
import os
import signal
import sys
from importlib.machinery import PathFinder


def main() -> int:
    # Python has changed what these do.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    module = PathFinder.find_spec("_thaw", [os.path.join(os.path.dirname(__file__), "thaw")])
    if module is None:
        sys.exit("thaw: the compiled module is missing; install thaw-engine again")
    words = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(module.origin).thaw_private_command(len(sys.argv), words))
