import signal
import subprocess
import time

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from numpy.testing import assert_array_equal
from small_models import DATA, command, command_error, command_json, v1

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.fixture
def arithmetic(tmp_path):
    np.savez("feeds.npz", a=np.float32([[1, 2]]), b=np.float32([10, 20]))
    return small_models.arithmetic(tmp_path)


def values(*words):
    return {output["name"]: output["values"] for output in command_json("run", *words)["outputs"]}


def test_help_version_and_ops():
    assert command("--version").stdout == f"thaw {thaw.__version__}\n"
    assert "inspect" in command("--help").stdout
    assert "--preprocess" in command("run", "--help").stdout
    ops = command("ops").stdout.splitlines()
    assert "Conv2D" in ops and ops == sorted(set(ops))


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("", 2, "name a command"),
        ("rnu", 2, "no command 'rnu'"),
        ("run", 2, "MODEL"),
        ("run absent.pb", 2, "absent.pb"),
        ("run arithmetic.pb --ouputs=sum", 2, "did you mean '--outputs'"),
        ("run arithmetic.pb --threads many", 2, "--threads"),
        ("run arithmetic.pb --shape a=1x2", 2, "'1x2'"),
        ("run arithmetic.pb --set scale", 2, "NAME=VALUE"),
        ("run arithmetic.pb --precision fp64", 2, "'fp64'"),
        ("run arithmetic.pb --precision int8", 2, "--calibrate"),
        ("inspect arithmetic.pb --device=cuda:x", 2, "cuda:x"),
        ("inspect arithmetic.pb feeds.npz", 2, "a FEED is for --profile"),
        ("run arithmetic.pb", 2, "'a' (float32[?, 2]), 'b' (float32[2])"),
        ("run arithmetic.pb absent.npz", 2, "absent.npz"),
        ("run arithmetic.pb c=feeds.npz", 2, "no input named 'c'"),
        ("run arithmetic.pb feeds.npz feeds.npz", 2, "twice"),
        ("run arithmetic.pb a=arithmetic.pb", 2, "not an .npz"),
        ("run arithmetic.pb feeds.npz --preprocess tf", 2, "only to a picture"),
        ("run arithmetic.pb feeds.npz -o absent/out.npz", 2, "absent/out.npz"),
        ("run arithmetic.pb feeds.npz -o arithmetic.pb", 2, "the model itself"),
    ],
)
def test_bad_usage(arithmetic, words, status, cause):
    assert cause in command_error(*words.split(), status=status)


def test_prints_and_saves_outputs_in_order(arithmetic):
    done = command("run", arithmetic, "--outputs", "sum, scaled", "feeds.npz", "-o", "out.npz")
    assert (done.stdout, done.stderr) == ("sum: float32[1, 2]\n  11 22\nscaled: float32[1, 2]\n  2 4\n", "")
    with np.load("out.npz") as saved:
        assert [(name, array.tolist()) for name, array in saved.items()] == [
            ("sum", [[11, 22]]),
            ("scaled", [[2, 4]]),
        ]


def test_named_feeds_and_options(arithmetic):
    np.save("a=1.npy", [[1.0, 2.0]])
    np.savez("one.npz", np.float32(0.5))
    words = ["a=a=1.npy", "scale=one.npz", "--set", "b=1,1", "--shape", "a=[?, 2]"]
    assert values(arithmetic, *words) == {"sum": [[2, 3]], "scaled": [[0.5, 1]]}
    assert "NAME=FILE" in command_error("run", arithmetic, "a=1.npy")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", "complex64", "S3", "U3"])
def test_reads_arrays_however_numpy_saved_them(tmp_path, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    wanted = array.astype("S2") if dtype[0] in "SU" else array
    model = small_models.identity(tmp_path, tf.string if dtype[0] in "SU" else dtype)
    np.save("fortran.npy", np.asfortranarray(array.astype(array.dtype.newbyteorder())))
    np.savez_compressed("compressed.npz", any_name=array)
    (tmp_path / "compressed.npz").rename("renamed.dat")
    for feed in ["fortran.npy", "renamed.dat"]:
        command("run", model, feed, "-o", "out.npz")
        assert_array_equal(np.load("out.npz")["y"], wanted, strict=True)


def test_a_model_without_inputs_takes_an_empty_archive(tmp_path):
    model = small_models.write_graph(tmp_path / "m.pb", lambda: tf.constant(7, name="y"))
    np.savez("empty.npz")
    assert values(model, "empty.npz", "--outputs=y") == values(model, "--outputs=y") == {"y": 7}


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((1, 3, 8, 8), "f"), "channels last"),
        (np.zeros((8, 8, 3), "f"), "batch dimension"),
        (np.zeros((1, 8, 8, 3), "B"), "takes float32[?, 8, 8, 3], and was fed uint8[1, 8, 8, 3]"),
        (np.array([None]), "pickled"),
        (np.zeros(1, "f,f"), "named fields"),
    ],
)
def test_a_failure_leaves_the_earlier_file(tmp_path, array, cause):
    model = small_models.identity(tmp_path, shape=[None, 8, 8, 3])
    np.savez("feed.npz", x=array)
    (tmp_path / "out.npz").write_text("earlier")
    assert cause in command_error("run", model, "feed.npz", "-o", "out.npz")
    assert (tmp_path / "out.npz").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


def test_a_full_disk_is_a_fault_and_leaves_no_file(tmp_path, arithmetic):
    words = [small_models.COMMAND, "run", arithmetic, "feeds.npz", "-o", "out.npz"]
    with open("/dev/full", "w") as full:
        assert subprocess.run(words, stdout=full, stderr=subprocess.DEVNULL).returncode == 4
    limited = subprocess.run(["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *words], capture_output=True)
    assert limited.returncode == 4
    assert not list(tmp_path.glob("out*"))


def test_a_signal_ends_an_endless_loop_and_leaves_no_file(tmp_path):
    np.save("x.npy", np.float32(1))
    words = [small_models.COMMAND, "run", small_models.endless(tmp_path), "x.npy", "-o", "out.npz"]
    with subprocess.Popen(words) as process:
        time.sleep(0.1)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not list(tmp_path.glob("out*"))


def test_a_string_input_takes_a_files_bytes(tmp_path):
    (tmp_path / "text.txt").write_bytes(b"{caf\xc3\xa9}\r\n")
    (tmp_path / "binary").write_bytes(b"\xff\x1b\0")
    model = small_models.identity(tmp_path, tf.string, [None])
    assert values(model, "text.txt") == {"y": ["{café}\r\n"]}
    assert values(model, "binary") == {"y": [{"hex": "ff1b00"}]}
    done = command("run", model, "binary", "-o", "out.npz")
    assert r"'\xff\x1b\x00'" in done.stdout and "NUL" in done.stderr


def test_json_has_short_digits_and_no_bare_nan(tmp_path):
    np.save("x.npy", np.float32([0.1, np.nan, -np.inf]))
    assert values(small_models.identity(tmp_path), "x.npy") == {"y": [0.1, "NaN", "-Infinity"]}


def test_names_from_the_file_stay_text(tmp_path):
    (tmp_path / "m.pbtxt").write_text(r"""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y\033[2J\"" op: "Neg" input: "x" }
    """)
    np.save("x.npy", np.float32(1))
    for words in [
        ["run", "m.pbtxt", "x.npy"],
        ["inspect", "m.pbtxt"],
        ["bench", "m.pbtxt", "x.npy", "--profile", "--seconds=0"],
    ]:
        printed = command(*words).stdout
        assert "\033" not in printed and r"y\x1b[2J" in printed
    assert values("m.pbtxt", "x.npy") == {'y\033[2J"': -1}


@pytest.fixture
def parser(tmp_path):
    def build():
        features = {
            "ids": tf.io.FixedLenFeature([2], tf.int64),
            "weight": tf.io.FixedLenFeature([], tf.float32, 9),
            "word": tf.io.FixedLenFeature([], tf.string, "none"),
        }
        for name, tensor in tf.io.parse_example(v1.placeholder(tf.string, [None], "x"), features).items():
            tf.identity(tensor, name)

    return small_models.write_graph(tmp_path / "parser.pb", build)


@pytest.mark.parametrize("name", ["examples.jsonl", "renamed.txt"])
def test_examples_are_typed_by_the_graph(tmp_path, parser, name):
    text = '\ufeff{"ids": [5, 2.0], "weight": 1, "word": "é"}\r\n\r\n'
    text += ' {"ids": [[0, -1]], "wieght": 2, "word": null}'
    (tmp_path / name).write_bytes(text.encode())
    assert values(parser, name) == {"ids": [[5, 2], [0, -1]], "weight": [1, 9], "word": ["é", "none"]}
    assert "no feature 'wieght'; did you mean 'weight'" in command("run", parser, name).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"ids": [1, 2.5]}', "line 2: feature 'ids': the model reads 64-bit integers, not 2.5"),
        ('{"ids": [9223372036854775808, 1]}', "64-bit integers"),
        ('{"word": 5}', "strings"),
        ('{"weight": 1e39}', "32-bit floats"),
        ('{"ids": 1, "ids": 2}', "twice"),
        ("{'ids': 1}", "not valid JSON"),
        ("[1, 2]", "one object a line"),
        pytest.param('{"ids": ' + "[" * 100_000, "nested", id="deep"),
    ],
)
def test_a_bad_example_is_named(tmp_path, parser, line, cause):
    (tmp_path / "examples.jsonl").write_text('{"ids": [1, 2]}\n' + line)
    assert cause in command_error("run", parser, "examples.jsonl")


def test_inspect(arithmetic):
    report = command_json("inspect", arithmetic)
    assert report["inputs"][0] == {"name": "a", "dtype": "float32", "shape": [None, 2], "optional": False}
    assert [port["name"] for port in report["outputs"]] == ["sum", "scaled"]
    assert (report["bytes"], report["op_counts"]["Mul"]) == (arithmetic.stat().st_size, 1)
    assert "scaled  float32[?, 2]" in command("inspect", arithmetic).stdout


def test_inspect_prints_everything_unsupported(tmp_path):
    model = small_models.unknown_ops(tmp_path)
    unsupported = command_json("inspect", model, status=3)["unsupported"]
    assert {entry["op"]: entry["nodes"] for entry in unsupported} == {
        "Frobnicate": ["first"],
        "Twiddle": ["second"],
    }
    assert "Twiddle" in command("inspect", model, status=3).stdout


def test_bench_counts_each_layers_work():
    report = command_json(
        "bench", DATA / "shapes.pb", "--shape=-1,64,64,3", "--seconds=0", "--profile", "--threads=1"
    )
    assert (report["inputs"][0]["shape"], report["threads"], report["runs"]) == ([1, 64, 64, 3], 1, 3)
    assert 0 < report["latency_ms"]["min"] <= report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]
    assert report["peak_memory_bytes"] > 1e6
    assert sum(layer["share"] for layer in report["layers"]) == pytest.approx(1)
    first = next(layer for layer in report["layers"] if layer["gflops"])
    (_, rows, columns, filters), (height, width, channels, _) = (
        first["output_shapes"][0],
        first["input_shapes"][1],
    )
    assert first["gflops"] * first["ms"] * 1e6 == pytest.approx(
        2 * rows * columns * filters * height * width * channels
    )


def test_bench_needs_a_feed_or_a_shape(tmp_path):
    assert "--shape" in command_error("bench", small_models.identity(tmp_path, shape=[1, None]))
