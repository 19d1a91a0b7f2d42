"""Inputs for the tests of ops that move elements."""

import numpy as np
from oracle import floats, ints


def index(*values):
    """An int32 vector that is fed, where a plain list would be a constant."""
    return np.int32(values)


def strings(*shape):
    """Some are too long to be stored inside a std::string."""
    texts = [b"text" * length + b"%d" % length for length in ints(*shape, low=0).flat]
    return np.array(texts, dtype=object).reshape(shape)


def one_of_each_width(*shape):
    return [
        ints(*shape, dtype=np.uint8),
        floats(*shape, dtype=np.float16),
        floats(*shape),
        ints(*shape, dtype=np.int64),
        floats(*shape, dtype=np.complex128),
        strings(*shape),
    ]
