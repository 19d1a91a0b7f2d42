import numpy as np
import tensorflow as tf
from oracle import Case, floats, table

SUFFIXES = {1: "", 2: "2D", 3: "3D"}


def spectrum(*shape):
    return floats(*shape, dtype=np.complex64)


def features(samples):
    spectrogram = tf.raw_ops.AudioSpectrogram(
        input=samples, window_size=640, stride=320, magnitude_squared=True
    )
    return tf.raw_ops.Mfcc(spectrogram=spectrogram, sample_rate=16000, dct_coefficient_count=10)


CASES = [
    *(Case(op + suffix, spectrum(2, 7, 1, 12)) for op in ("FFT", "IFFT") for suffix in SUFFIXES.values()),
    Case("FFT2D", floats(5, 8, dtype=np.complex128)),
    Case("FFT", spectrum(0, 4)),
    *(
        case
        for lengths in ([8], [7], [1], [3, 6], [4, 5], [2, 3, 9])
        for case in (
            Case("RFFT" + SUFFIXES[len(lengths)], floats(2, 3, 4, 9), lengths),
            Case("IRFFT" + SUFFIXES[len(lengths)], spectrum(2, 3, 4, 5), lengths),
        )
    ),
    Case("RFFT", floats(3, 6, dtype=np.float64), np.int32([6]), Tcomplex=tf.complex128),
    Case("IRFFT", floats(3, 4, dtype=np.complex128), np.int32([6]), Treal=tf.float64),
    Case("RFFT", floats(0, 6), [6]),
    Case("RFFT", floats(2, 6), [8]).fails("too small"),
    Case("AudioSpectrogram", floats(100, 2), window_size=20, stride=7),
    Case("AudioSpectrogram", floats(100, 1), window_size=16, stride=30, magnitude_squared=True),
    Case("AudioSpectrogram", floats(10, 1), window_size=16, stride=3),
    Case("Mfcc", floats(2, 3, 257, low=0), np.int32(16000)),
    Case("Mfcc", floats(1, 2, 33, low=0), 8000),
    Case(
        "Mfcc",
        floats(1, 2, 129, low=0),
        22050,
        lower_frequency_limit=300,
        upper_frequency_limit=7600,
        filterbank_channel_count=20,
        dct_coefficient_count=20,
    ),
    Case("Mfcc", floats(1, 2, 33, low=0), 8000, dct_coefficient_count=41).fails("coefficients"),
    Case(features, floats(2000, 1)),
]

OLD_NAMES = [
    Case(op, floats(2, 4, 3, 5, dtype=np.complex64))
    .renamed(f"Batch{op}")
    .like(lambda x, op=op: getattr(tf.raw_ops, op)(input=x))
    for op in ["FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D"]
]

test_op = table(CASES + OLD_NAMES)
