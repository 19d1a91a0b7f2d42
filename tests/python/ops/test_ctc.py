import numpy as np
from oracle import Case, floats, table

LENGTHS = np.int32([12, 7, 3])


def labels(*sequences):
    indices = [[row, i] for row, sequence in enumerate(sequences) for i in range(len(sequence))]
    return np.int64(indices), np.int32([label for sequence in sequences for label in sequence])


CASES = [
    Case("CTCGreedyDecoder", floats(12, 3, 3), LENGTHS),
    Case(
        "CTCGreedyDecoder",
        floats(12, 3, 3, dtype=np.float64),
        np.int32([12, 0, 5]),
        merge_repeated=True,
        blank_index=0,
    ),
    Case("CTCGreedyDecoder", floats(5, 3, 3), LENGTHS).fails("length 12"),
    *(
        Case(
            "CTCBeamSearchDecoder",
            floats(12, 3, classes),
            LENGTHS,
            beam_width=width,
            top_paths=min(width, 3),
            merge_repeated=merges,
        )
        for classes, width in ((3, 1), (4, 2), (6, 5), (9, 100))
        for merges in (False, True)
    ),
    Case("CTCBeamSearchDecoder", floats(4, 1, 3), [0], beam_width=4, top_paths=1),
    Case("CTCBeamSearchDecoder", floats(4, 1, 3), [0], beam_width=4, top_paths=2).fails("paths"),
    *(
        Case(
            "CTCLoss",
            floats(12, 3, 4),
            *labels([0, 1, 1, 2], [2, 2, 3], [1]),
            LENGTHS,
            preprocess_collapse_repeated=collapses,
            ctc_merge_repeated=merges,
        )
        for collapses in (False, True)
        for merges in (False, True)
    ),
    Case("CTCLoss", floats(12, 3, 4), *labels([0], [3], [1, 1, 1]), LENGTHS),
    Case(
        "CTCLoss",
        floats(12, 3, 4),
        *labels([0], [1], [0, 1, 0, 1]),
        LENGTHS,
        ignore_longer_outputs_than_inputs=True,
    ),
    Case("CTCLoss", floats(12, 3, 4), *labels([0], [1], [0, 1, 0, 1]), LENGTHS).fails("time steps"),
    Case("CTCLoss", floats(12, 3, 4), *labels([0], [3, 1], [0]), LENGTHS).fails("after a blank"),
]

test_op = table(CASES)
