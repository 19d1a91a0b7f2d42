import io
import wave

import numpy as np
import tensorflow as tf
from oracle import Case, as_array, ints, table
from PIL import Image

PIXELS = np.cumsum(ints(21, 30, 4, low=0, high=25), 1).astype(np.uint8)


def picture(kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, kind, **options)
    return as_array(file.getvalue())


def sound(channels, width=2):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, width, 8000, 0, "NONE", ""))
        writer.writeframes(ints(20, channels, dtype=np.int16, low=-32768, high=32768).tobytes())
    return file.getvalue()


JPEG, PNG, BMP = picture("JPEG"), picture("PNG", "RGBA"), picture("BMP")

CASES = [
    *(
        Case("DecodeJpeg", JPEG, **attrs)
        for attrs in (
            {},
            {"channels": 1},
            {"ratio": 2},
            {"dct_method": "INTEGER_ACCURATE"},
            {"fancy_upscaling": False},
        )
    ),
    Case("DecodeJpeg", picture("JPEG", "L", progressive=True), channels=3),
    Case("DecodeJpeg", PNG, channels=3),
    Case("DecodeJpeg", as_array(JPEG.item()[:-60])).fails("JPEG"),
    Case("DecodeJpeg", as_array(b"a text")).fails("not a JPEG"),
    Case("DecodeJpeg", JPEG.reshape(1)).fails("one string"),
    Case("DecodeAndCropJpeg", JPEG, [3, 5, 11, 17]),
    Case("DecodeAndCropJpeg", JPEG, [17, 18, 4, 9], channels=1),
    Case("DecodeAndCropJpeg", JPEG, [0, 16, 16, 14]),
    Case("DecodeJpeg", picture("JPEG", "CMYK")),
    Case("DecodeAndCropJpeg", JPEG, [3, 5, 19, 17]).fails("crop window"),
    Case("ExtractJpegShape", JPEG, output_type=tf.int64),
    Case("DecodePng", PNG),
    Case("DecodePng", picture("PNG", "P"), channels=1, dtype=tf.uint16),
    *(
        Case("DecodeBmp", picture("BMP", mode), channels=n)
        for mode in ("L", "RGB", "RGBA")
        for n in (0, 3, 4)
    ),
    Case("DecodeBmp", as_array(BMP.item()[:-1])).fails("cut short"),
    *(
        Case("DecodeImage", file, dtype=dtype).within(0)
        for file in (JPEG, PNG, BMP)
        for dtype in (tf.uint8, tf.uint16, tf.float32)
    ),
    Case("DecodeGif", JPEG),
    Case(tf.io.decode_image, PNG, channels=3, expand_animations=False),
    Case("DecodeImage", picture("GIF")).refused("GIF"),
    Case("DecodeWav", as_array(sound(2))),
    Case("DecodeWav", as_array(sound(2)), desired_channels=1, desired_samples=7),
    Case("DecodeWav", as_array(sound(2)), desired_channels=3, desired_samples=25),
    Case("DecodeWav", as_array(sound(1).replace(b"data", b"LIST\4\0\0\0INFOdata"))),
    Case("DecodeWav", as_array(sound(1)[:-2])).fails("cut short"),
    Case("DecodeWav", as_array(sound(1, width=1))).fails("16-bit"),
]

test_op = table(CASES)
