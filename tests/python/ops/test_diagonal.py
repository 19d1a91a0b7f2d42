"""The diagonals of tensors and matrices."""

import itertools

import numpy as np
from oracle import Case, bools, floats, ints, table
from samples import index

ALIGNMENTS = ["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]


def band_cases(rows, columns, lowest, highest, align):
    longest = min(rows + min(highest, 0), columns - max(lowest, 0))
    packed = floats(2, longest) if lowest == highest else floats(2, highest - lowest + 1, longest)
    band = index(lowest, highest)
    return [
        Case("MatrixDiagPartV3", floats(2, rows, columns), band, 9.0, align=align),
        Case("MatrixSetDiagV3", floats(2, rows, columns), packed, band.tolist(), align=align),
        Case("MatrixDiagV3", packed, band, rows, columns, 9.0, align=align),
    ]


BANDS = [
    (3, 4, -2, 3),
    (4, 3, -3, 2),
    (4, 4, -2, 1),
    (4, 4, -1, 2),
    (3, 5, 1, 4),
    (5, 3, -4, -1),
    (3, 4, 2, 2),
]

CASES = [
    *(case for band, align in zip(BANDS, itertools.cycle(ALIGNMENTS)) for case in band_cases(*band, align)),
    *(Case("Diag", x) for x in (floats(3), ints(2, 3), floats(0))),
    *(Case("DiagPart", x) for x in (floats(3, 3), ints(2, 3, 2, 3))),
    Case("DiagPart", floats(2, 3, 3, 2)).fails(),
    Case("DiagPart", floats(2, 2, 2)).fails(),
    *(Case("MatrixDiag", x) for x in (floats(3), bools(2, 1, 3), floats(2, 0))),
    Case("MatrixDiagV2", floats(3, 3), [-1, 1], -1, -1, 9.0),
    Case("MatrixDiagV3", floats(2, 3), 2, -1, -1, 9.0),
    Case("MatrixDiagV3", floats(3), -1, np.int32(6), -1, 0.0),
    Case("MatrixDiagV3", floats(3), [1], -1, 6, 0.0),
    Case("MatrixDiagV3", floats(3), 0, 4, 4, 0.0).fails("do not fit"),
    Case("MatrixDiagV3", floats(2, 3), [-1, 1], -1, -1, 0.0).fails("3 diagonals"),
    *(Case("MatrixDiagPart", x) for x in (floats(2, 3, 4), ints(4, 3), floats(2, 0, 3))),
    Case("MatrixDiagPart", floats(3)).fails("expected matrices"),
    Case("MatrixDiagPartV2", floats(3, 4), [-1, 2], 9.0),
    Case("MatrixDiagPartV3", floats(3, 4), [-1, 2], 9.0),
    Case("MatrixDiagPartV3", floats(3, 4), -3, 0.0).fails("no diagonal -3"),
    Case("MatrixDiagPartV3", floats(3, 4), [1, 0], 0.0).fails("cannot go from"),
    Case("MatrixSetDiag", ints(2, 3, 4), ints(2, 3)),
    Case("MatrixSetDiag", floats(3, 4), floats(4)).fails("should have the shape"),
    Case("MatrixSetDiagV2", floats(3, 3), floats(3, 3), [-1, 1]),
    *(
        Case("MatrixBandPart", floats(2, 5, 3), *band)
        for band in ((0, -1), (-1, 0), (1, 1), (-1, -1), (5, 3))
    ),
    Case("MatrixBandPart", np.full((3, 4), np.nan), np.int64(0), np.int64(1)),
    Case("MatrixBandPart", floats(0, 3), 0, 0),
    Case("MatrixBandPart", floats(2, 3), 3, 0).fails("no 3 diagonals"),
]

OLD_NAMES = [
    Case("BatchMatrixDiag", floats(2, 3)),
    Case("BatchMatrixDiagPart", floats(2, 3, 3)),
    Case("BatchMatrixSetDiag", floats(2, 3, 3), floats(2, 3)),
    Case("BatchMatrixBandPart", floats(2, 3, 3), np.int64(0), np.int64(1)),
]

test_op = table(CASES + OLD_NAMES)
