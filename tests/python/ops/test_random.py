import numpy as np
import tensorflow as tf
from oracle import Case, const, floats, ints, load, table

SEEDS = {"seed": 87654321, "seed2": -7}
SEED = np.int32([3, -4])
KEY_AND_COUNTER = (np.uint64([2**63 + 5]), np.uint64([2**64 - 2, 9]), 1)
FLOATS = [tf.float32, tf.float64, tf.float16, tf.bfloat16]
LOGITS = np.float32([[0, 1, 2, -np.inf], [5, np.nan, 5, 4], [-90, -91, -92, -90]])


def from_generator(state):
    variable = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[3], shared_name="state")
    last, states = tf.raw_ops.AssignVariableOp(resource=variable, value=state), []
    for count in [5, 1, 0]:
        with tf.control_dependencies([last]):
            last = tf.raw_ops.RngReadAndSkip(resource=variable, alg=1, delta=np.uint64(count))
        states.append(last)
    return states


STATEFUL = [
    *(Case(from_generator, np.int64([low, 7, -3])) for low in [11, -300]),
    *(
        Case(op, [3, 7], dtype=t, **SEEDS)
        for op in ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"]
        for t in FLOATS
    ),
    *(
        Case("RandomUniform", np.int64(shape), dtype=tf.float32, seed=1).within(0)
        for shape in [[], [0, 2], [1000]]
    ),
    Case("RandomUniform", np.int32([-1]), dtype=tf.float32).fails("-1"),
    Case("RandomUniformInt", [9], -5, 100, **SEEDS),
    Case("RandomUniformInt", [9], np.int64(-(2**63)), np.int64(2**62), **SEEDS),
    Case("RandomUniformInt", [0], 1, 1, **SEEDS),
    Case("RandomUniformInt", [2], 1, 1, **SEEDS).fails("no integers"),
    *(Case("RandomShuffle", x, **SEEDS) for x in [floats(9), ints(6, 2), floats(1), floats(0, 2), const(1)]),
    Case("Multinomial", LOGITS, 9, **SEEDS),
    Case("Multinomial", floats(1, 50, dtype=np.float64), np.int32(3), output_dtype=tf.int32, **SEEDS),
    Case("Multinomial", LOGITS, -1).fails("-1"),
]

STATELESS = [
    *(
        Case(op + version, [2, 5], *generator, dtype=t)
        for op in ["StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"]
        for version, generator, t in [("", [SEED], tf.float32), ("V2", KEY_AND_COUNTER, tf.float64)]
    ),
    Case("StatelessRandomUniformInt", [9], SEED.astype(np.int64), 0, 7),
    Case("StatelessRandomUniformIntV2", [9], *KEY_AND_COUNTER, -7, 7),
    Case("StatelessRandomUniformFullInt", [5], SEED, dtype=tf.int32),
    Case("StatelessRandomUniformFullIntV2", [5], *KEY_AND_COUNTER),
    Case("StatelessRandomGetKeyCounter", SEED),
    Case("StatelessRandomGetKeyCounterAlg", SEED),
    Case("StatelessRandomGetAlg"),
    Case("StatelessMultinomial", LOGITS, 6, SEED),
    Case(lambda seed: tf.random.stateless_normal([4], seed, mean=1.0), SEED),
    Case("StatelessRandomUniform", [2], ints(3)).fails("two integers"),
    Case("StatelessRandomUniformV2", [2], *KEY_AND_COUNTER[:2], 2).refused("Philox"),
]

test_op = table(STATEFUL + STATELESS)


def test_without_a_seed_every_model_and_run_draws_other_numbers():
    models = [load(Case("RandomStandardNormal", [20_000], dtype=tf.float32))[0] for _ in range(2)]
    draws = [model.run({})["output0"] for model in models for _ in range(2)]
    # The bounds are seven standard errors wide.
    np.testing.assert_allclose(np.mean(draws, axis=1), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(draws), np.eye(4), atol=0.07)
