"""Runs a TensorFlow model as it was saved, without TensorFlow.

>>> model = thaw.load("model.pb")
>>> model.run({"input": batch})
"""

from ._errors import Error, InputError, InternalError, TimedOutError, UnsupportedError
from ._model import Model, Session, TensorSpec, load
from ._pictures import Detection, ScoredClass
from ._thaw import version as __version__

__all__ = [
    "Detection",
    "Error",
    "InputError",
    "InternalError",
    "Model",
    "ScoredClass",
    "Session",
    "TensorSpec",
    "TimedOutError",
    "UnsupportedError",
    "__version__",
    "load",
]
