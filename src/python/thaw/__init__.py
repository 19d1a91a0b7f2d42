"""Runs a TensorFlow model as it was saved, without TensorFlow.

>>> model = thaw.load("model.pb")
>>> model.run({"input": batch})
"""

from ._errors import Error, InputError, InternalError, UnsupportedError
from ._model import Model, Session, TensorSpec, load
from ._thaw import version as __version__

__all__ = [
    "Error",
    "InputError",
    "InternalError",
    "Model",
    "Session",
    "TensorSpec",
    "UnsupportedError",
    "__version__",
    "load",
]
