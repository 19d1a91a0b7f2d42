"""TensorFlow Serving's REST API, and the bodies that Thaw adds to it."""

import base64
import gzip
import io
import json
import math
import os

import numpy as np
import pytest
import small_models
import tensorflow as tf
from detectors import detection_api
from PIL import Image
from servers import serve, write_saved_model
from small_models import DEMO, command_error, command_json, v1

CORPUS = DEMO.parent / os.environ.get("THAW_SHARED", "../shared") / "corpus" / "saved_models"
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NOT_JSON = b'[1,] [1 01 1. .5 +1 - 1e nul \'a\' 1}{ "\\x" "\\ud800" "\\udc00" "\\u12" "\n"'.split(b" ")


def signatures():
    x = v1.placeholder(tf.float32, [None, 1], "x")
    half = tf.Variable(0.5)
    examples = v1.placeholder(tf.string, [None], "examples")
    feature = tf.io.FixedLenFeature
    parsed = tf.io.parse_example(
        examples,
        {"x": feature([1], tf.float32), "n": feature([], tf.int64, 0), "tag": feature([], tf.string, "")},
    )
    value = parsed["x"] * half + tf.cast(parsed["n"], tf.float32)[:, None]
    scores = tf.concat([value, -value], 1)
    classes = tf.stack([parsed["tag"], parsed["tag"] + "!"], 1)
    tag, signal = v1.placeholder(tf.string, [None]), v1.placeholder(tf.int32, [None, 2])
    scale = v1.placeholder_with_default(2, [])
    one = v1.placeholder(tf.float32, [1])
    result = {
        "serving_default": ({"x": x}, {"y": tf.add(x * half, 2, "y")}),
        "one": ({"x": one}, {"y": one + 1}),
        "sum": ({"x": x}, {"sum": tf.reduce_sum(x)}),
        "uneven": ({"x": x}, {"all": x, "first": x[:1]}),
        "regress": ({"inputs": examples}, {"outputs": value}, "regress"),
        "wide": ({"inputs": examples}, {"outputs": scores}, "regress"),
        "classify": ({"inputs": examples}, {"classes": classes, "scores": scores}, "classify"),
        "scores": ({"inputs": examples}, {"scores": scores}, "classify"),
        "named": (
            {"tag": tag, "signal": signal, "scale": scale},
            {"tag_bytes": tag, "scaled": signal * scale},
        ),
    }
    for name in [*INTEGERS, "float16", "float32", "float64", "bool", "string", "complex64"]:
        each = v1.placeholder(name)
        result[name] = ({"x": each}, {"y": tf.identity(each)})
    return result


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_saved_model(tmp_path_factory.mktemp("base") / "00000123", signatures).parent


@pytest.fixture(scope="module")
def server(base):
    with serve("--model_name=half", f"--model_base_path={base}", "--max-body=1M") as server:
        yield server


def echo(server, dtype, text):
    """The text of what comes back for that text."""
    body = f'{{"inputs": {text}, "signature_name": "{dtype}"}}'.encode()
    response = server.send(":predict", body).getresponse()
    return response.read().decode().removeprefix('{"outputs": ').removesuffix("}\n")


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def test_status_and_metadata(server):
    entry = {"version": "123", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for target in "", "/v1/models/half/versions/123", "/V1/Models/%68alf":
        assert server.ok(target) == {"model_version_status": [entry]}
    metadata = server.ok("/v1/models/half/metadata")
    assert metadata == server.ok("/v1/models/half/versions/123/metadata")
    assert metadata["model_spec"] == {"name": "half", "signature_name": "", "version": "123"}
    described = metadata["metadata"]["signature_def"]["signature_def"]
    shape = {"dim": [{"size": "-1", "name": ""}, {"size": "1", "name": ""}], "unknown_rank": False}
    assert described["serving_default"] == {
        "inputs": {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "x:0"}},
        "outputs": {"y": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "y:0"}},
        "method_name": "tensorflow/serving/predict",
    }
    assert described["regress"]["method_name"] == "tensorflow/serving/regress"
    assert described["regress"]["inputs"]["inputs"]["name"] == "examples:0"
    for name in [*INTEGERS, "float16", "float64", "bool", "string", "complex64"]:
        given = described[name]["inputs"]["x"]
        assert (
            given["dtype"]
            == v1.TensorInfo.DESCRIPTOR.fields_by_name["dtype"]
            .enum_type.values_by_number[tf.as_dtype(name).as_datatype_enum]
            .name
        )
        assert given["tensor_shape"] == {"dim": [], "unknown_rank": True}


@pytest.mark.parametrize(
    ("method", "target", "status", "message"),
    [
        ("POST", "/v1/models/Half:predict", 404, "Servable not found for request: Latest(Half)"),
        (
            "POST",
            "/v1/models/half/versions/7:predict",
            404,
            "Servable not found for request: Specific(half, 7)",
        ),
        ("POST", "/v1/models/half/labels/stable:predict", 400, "Unrecognized servable version label: stable"),
        ("GET", "/v1/models/other", 404, "Could not find any versions of model other"),
        ("GET", "/v1/models/half/versions/7", 404, "Could not find version 7 of model half"),
        ("GET", "/v1/models/other/metadata", 404, "Servable not found for request: Latest(other)"),
        ("GET", "/v1/models", 400, "Missing model name in request."),
        ("GET", "/v1/models/half:predict", 400, "Malformed request: GET /v1/models/half:predict"),
        ("POST", "/v1/models/half", 400, "Malformed request: POST /v1/models/half"),
        ("POST", "/v1/models/half:predicts", 400, "Malformed request"),
        ("PUT", "/v1/models/half:predict", 400, "Malformed request"),
        ("GET", "/v1/models/half/versions/-1", 400, "Malformed request"),
        ("GET", f"/v1/models/half/versions/{2**63}", 400, "Failed to convert version"),
        ("GET", "/v1/models/%f", 400, "hexadecimal"),
        ("GET", "/v1/models/%ff", 404, "any versions of model \\xff"),
        ("GET", "/../etc/passwd", 404, "there is no GET"),
    ],
)
def test_wrong_targets(server, method, target, status, message):
    assert message in server.error(target, b"{}", method=method, status=status)


def test_rows_and_columns(server):
    assert server.ok(":predict", {"instances": [[1], [2.0]]}) == {"predictions": [[2.5], [3]]}
    assert server.ok(":PREDICT", {"instances": [{"x": [1]}], "other": [None]}) == {"predictions": [[2.5]]}
    assert server.ok("/v1/models/half/versions/123:predict", {"inputs": [[1]]}) == {"outputs": [[2.5]]}
    assert server.ok(":predict", {"inputs": {"x": [[1]], "unread": 1}}) == {"outputs": [[2.5]]}
    assert server.ok(":predict", b'\xef\xbb\xbf\r\n{"signature_name":"",\t"inputs":[[1]]} ') == {
        "outputs": [[2.5]]
    }

    rows = [{"tag": "foo", "signal": [1, 2]}, {"signal": [3, 4], "tag": {"b64": "/wA="}}]
    assert server.ok(":predict", {"instances": rows, "signature_name": "named"})["predictions"] == [
        {"scaled": [2, 4], "tag_bytes": {"b64": "Zm9v"}},
        {"scaled": [6, 8], "tag_bytes": {"b64": "/wA="}},
    ]
    columns = {"tag": ["a"], "signal": [[1, 2], [3, 4]], "scale": 10}
    assert server.ok(":predict", {"signature_name": "named", "inputs": columns}) == {
        "outputs": {"scaled": [[10, 20], [30, 40]], "tag_bytes": [{"b64": "YQ=="}]}
    }


def test_a_signature_in_the_query_is_not_passed_over(server):
    assert "goes in the body" in server.error(":predict?signature_name=sum", {"inputs": [[1]]})


def test_only_an_elementwise_model_takes_any_shape(server):
    assert server.ok(":predict", {"instances": [1.0, 2.0, 5.0]}) == {"predictions": [2.5, 3, 4.5]}
    assert server.ok(":predict", {"signature_name": "one", "inputs": [[1, 2], [3, 4]]})["outputs"] == [
        [2, 3],
        [4, 5],
    ]
    assert "takes float32[?, 1]" in server.error(":predict", {"signature_name": "sum", "inputs": [1, 2]})


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_keep_every_digit_and_never_wrap(server, dtype):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    assert echo(server, dtype, [least, most]) == f"[{least}, {most}]"
    for wrong in least - 1, most + 1, 1.5, "NaN", "true", '"1"', "null":
        assert (
            f"JSON Value: {wrong} is not of expected type: {dtype}"
            in json.loads(echo(server, dtype, wrong) + "}")["error"]
        )


def test_floats(server):
    given = "[0.2, 1, -0.0, 1e-50, 1E-999, 16777217, 3e+38, NaN, Infinity, -Infinity]"
    assert (
        echo(server, "float32", given)
        == "[0.2, 1.0, -0.0, 0.0, 0.0, 16777216.0, 3e+38, NaN, Infinity, -Infinity]"
    )
    assert echo(server, "float16", "[0.5, 2049]") == "[0.5, 2048.0]"
    assert echo(server, "float64", f"[-1e-400, 0.{'0' * 400}1]") == "[-0.0, 0.0]"
    huge = "1" + "0" * 400 + "e-1"
    for dtype, wrong in ("float32", "1e39"), ("float16", "70000"), ("float64", "-1e999"), ("float64", huge):
        assert "is not of expected type" in echo(server, dtype, wrong)
    bits = np.random.default_rng(0).bytes(8000)
    for dtype in "float32", "float64":
        values = np.frombuffer(bits, dtype)
        back = server.ok(":predict", {"signature_name": dtype, "instances": values.tolist()})["predictions"]
        np.testing.assert_array_equal(np.array(back, dtype), values)
        assert all(isinstance(each, float) for each in back) and any(map(math.isnan, back))


def test_strings_booleans_and_empty_tensors(server):
    texts = ["", 'a"\\/\b\f\n\r\t\0', "é€😀", "\x7f\x80\u07ff\u0800\uffff\U0010ffff"]
    for only_ascii in True, False:
        assert json.loads(echo(server, "string", json.dumps(texts, ensure_ascii=only_ascii))) == texts
    assert echo(server, "string", '{"b64": "YQ"}') == '"a"'
    assert echo(server, "string", '[{"b64": "/w=="}]') == '[{"b64": "/w=="}]'
    for text in "[true, false]", "[]", "[[], []]", "[" * 12 + "true" + "]" * 12:
        assert echo(server, "bool", text) == text
    assert "post an .npz" in server.error(
        ":predict", {"signature_name": "complex64", "inputs": 1}, status=501
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "The document is empty"),
        (b"[1]", "Is not object"),
        (b"{}", "Missing 'inputs' or 'instances' key"),
        (b'{"instances": [1], "inputs": 1}', "only one of"),
        (b'{"inputs": 1, "inputs": 2}', "twice"),
        *[(start, "--data-binary") for start in (b"\x89PNG\x1a", b"--form\r\n", "{}".encode("utf-16"))],
        (b'{"instances": 1}', "to be a list"),
        (b'{"instances": []}', "No values in 'instances' array"),
        (b'{"signature_name": 1}', "must be a string"),
        (b'{"signature_name": "summ"}', "\"summ\" not found in signature def; did you mean 'sum'"),
        *[(b'{"inputs": %s}' % text, "JSON Parse error") for text in NOT_JSON],
        (b'{"inputs": {"' + b"a" * 5000 + b'": 1}}', "a key is longer"),
        (b'{"inputs": ' + b"[" * 100_000, "nested more than 32"),
        (b'{"inputs": ' + b"[" * 13 + b"]" * 13 + b"}", "at most 12 dimensions"),
        *[
            (b'{"%s": %s}' % (key, text), "equally deep and long")
            for key in (b"inputs", b"instances")
            for text in b"[[1],[1,2]] [[1],2] [1,[2]] [[],[1]] [[1],[]] [[],1] [[[]],[]] [[],[[]]]".split()
        ],
        (b'{"instances": [{"y": [1]}]}', "no input named 'y'"),
        (b'{"instances": [{"x": [1], "x": [1]}]}', "'x' twice"),
        (b'{"instances": [{"x": [1]}, {}]}', "instance 1 lacks the input 'x'"),
        (b'{"signature_name": "named", "instances": ["a"]}', "3 inputs"),
        (b'{"signature_name": "named", "inputs": {"tag": ["a"]}}', "nothing was fed to 'signal'"),
        (
            b'{"signature_name": "named", "inputs": {"tag": [], "signal": [[1, 2]], "scal": 3}}',
            "mean 'scale'",
        ),
        (b'{"signature_name": "string", "inputs": {"b64": "*"}}', "Unable to base64 decode"),
        (b'{"signature_name": "string", "inputs": [{"b64": "", "a": 1}]}', 'must be {"b64"'),
        (b'{"signature_name": "sum", "instances": [[1]]}', "Tensor name: sum has no shape information"),
        (b'{"signature_name": "uneven", "instances": [[1], [2]]}', "inconsistent batch size"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_wrong_bodies(server, base, body, message):
    error = server.error(":predict", body)
    assert message in error and str(base) not in error


def test_classify_and_regress(server):
    examples = [{"x": 2, "tag": "a", "unread": [1.5]}, {"x": [4.0], "n": True, "tag": {"b64": "Yg=="}}]
    assert server.ok(":regress", {"signature_name": "regress", "examples": examples}) == {"results": [1, 3]}
    assert server.ok(":classify", {"signature_name": "classify", "examples": examples}) == {
        "results": [[["a", 1], ["a!", -1]], [["b", 3], ["b!", -3]]]
    }
    shared = {"signature_name": "scores", "context": {"n": 10}, "examples": [{"x": 2}, {"x": 2, "n": 20}]}
    assert server.ok(":classify", shared) == {"results": [[["", 11], ["", -11]], [["", 21], ["", -21]]]}
    empty = {"signature_name": "regress", "examples": [{"x": 2, "n": []}]}
    assert server.ok(":regress", empty) == {"results": [1]}

    for method, changes, message in [
        (":regress", {"examples": []}, "empty array"),
        (":regress", {"examples": None}, "to be a list"),
        (":regress", {"examples": [1]}, "Example must be JSON object"),
        (":regress", {"examples": [{"x": "a"}]}, "feature 'x': JSON Value"),
        (":regress", {"examples": [{"n": 1}]}, "'x'"),
        (":regress", {"signature_name": "wide"}, "either float32[2] or float32[2, 1]"),
        (":regress", {"signature_name": ""}, "is not for :regress"),
        (":classify", {}, "is not for :classify"),
    ]:
        assert message in server.error(method, {"signature_name": "regress", "examples": examples, **changes})


@pytest.mark.thorough
def test_a_context_cannot_multiply_without_limit(server):
    repeated = {"signature_name": "regress", "context": {"tag": "a" * 900_000}, "examples": [{}] * 20_000}
    assert "the examples come to more" in server.error(":regress", repeated, status=413)


def test_arrays(server):
    x = np.array([[1], [2]], np.float32)
    single = io.BytesIO()
    np.save(single, x)
    for body in npz(x=x), npz(np.savez_compressed, anything=x.astype(np.float64)), single.getvalue():
        outputs = np.load(io.BytesIO(server.ok(":predict", body)))
        assert list(outputs) == ["y"] and outputs["y"].dtype == np.float32
        assert outputs["y"].tolist() == [[2.5], [3]]
    body = npz(tag=np.array([b"a"]), signal=np.array([[1, 2]]))
    assert server.ok(":predict?signature_name=named", body, {"Accept": "application/json"}) == {
        "outputs": {"scaled": [[2, 4]], "tag_bytes": [{"b64": base64.b64encode(b"a").decode()}]}
    }
    hollow = io.BytesIO()
    np.lib.format.write_array_header_1_0(hollow, {"descr": "|S0", "fortran_order": False, "shape": (10**8,)})
    server.error(":predict?signature_name=string", hollow.getvalue())
    assert "no option 'signature'" in server.error(":predict?signature=named", body)
    assert "damaged" in server.error(":predict", npz(x=x)[:-10])
    assert "unpacks to more" in server.error(":predict", npz(np.savez_compressed, x=np.zeros(2**18)))


def test_an_answer_has_a_limit_too(server):
    body, headers = npz(x=np.zeros((10**12, 0), bool)), {"Accept": "application/json"}
    assert "send less at once" in server.error(":predict?signature_name=bool", body, headers)


def test_gzip(server):
    headers = {"Content-Encoding": "gzip"}
    for padding in 0, 2**16 - 17, 300_000:
        packed = gzip.compress(b'{"inputs": [[1]]}' + b" " * padding)
        assert server.ok(":predict", packed, headers) == {"outputs": [[2.5]]}
    for wrong in b"", b"{}" * 20, packed[:-1], packed[:-8] + bytes(8), packed + packed:
        assert "gzip" in server.error(":predict", wrong, headers)
    assert "unpacks to more" in server.error(":predict", gzip.compress(bytes(2**21)), headers, status=413)
    assert "use gzip" in server.error(":predict", b"{}", {"Content-Encoding": "br"}, status=415)


def test_pictures_get_what_run_gives(tmp_path):
    model, picture = detection_api(tmp_path / "ssd.pb"), tmp_path / "picture.jpg"
    turned = Image.Exif()
    turned[274] = 6
    Image.new("RGB", (40, 20)).save(picture, exif=turned)
    (tmp_path / "labels.csv").write_text("cat,1\ndog,2\n")
    options = ["--labels", tmp_path / "labels.csv"]
    with serve(model, *options) as server:
        for query, words in [
            ("", []),
            ("threshold=0.7&orientation=exif", ["--threshold=0.7", "--orientation=exif"]),
        ]:
            expected = command_json("run", model, picture, *options, *words)["results"][0]["detections"]
            assert expected and server.ok(f":predict?{query}", picture.read_bytes()) == {
                "detections": expected
            }
        assert "takes a number" in server.error(":predict?threshold=high", picture.read_bytes())
        assert "JPEG" in server.error(":predict", picture.read_bytes()[:200])
        assert server.ok(":predict?Threshold=2&", picture.read_bytes())["detections"] == []
        assert "no option 'treshold'" in server.error(":predict?treshold=2", picture.read_bytes())

    def build():
        tf.nn.softmax(tf.reduce_mean(v1.placeholder(tf.float32, [None, 4, 4, 3]), [1, 2]), name="scores")

    model = small_models.write_graph(tmp_path / "colour.pb", build)
    Image.new("RGB", (8, 8), "blue").save(picture, "PNG")
    with serve(model, "--preprocess=unit") as server:
        expected = command_json("run", model, picture, "--preprocess=unit")["results"][0]["classes"]
        assert (
            expected[0]["label"] == 2 and server.ok(":predict", picture.read_bytes())["classes"] == expected
        )
        described = server.ok("/v1/models/default/metadata")["metadata"]["signature_def"]["signature_def"]
        assert described["serving_default"]["outputs"]["scores"]["name"] == "scores:0"
    with serve(model) as server:
        assert "--preprocess" in server.error(":predict", picture.read_bytes())


def test_state_never_outlives_a_request(tmp_path):
    def build():
        count, step = tf.Variable(10.0), v1.placeholder(tf.float32, [])
        return {
            "add": ({"step": step}, {"total": count.assign_add(step) + 0}),
            "peek": ({}, {"total": count + 0}),
        }

    with serve(write_saved_model(tmp_path / "counter", build)) as server:
        for _ in range(2):
            assert server.ok(":predict", {"signature_name": "peek", "inputs": {}}) == {"outputs": 10}
            assert server.ok(":predict", {"signature_name": "add", "inputs": 5}) == {"outputs": 15}
            assert server.ok(":predict", {"signature_name": "peek", "inputs": {}}) == {"outputs": 10}
        assert '"serving_default" not found' in server.error(":predict", {"inputs": 5})


def test_a_request_that_fails_or_writes_costs_readers_no_new_tables(tmp_path):
    def build():
        # So each filling can be told from the others.
        initializer = tf.lookup.KeyValueTensorInitializer(tf.constant([0], tf.int64), tf.random.uniform([1]))
        table = tf.lookup.StaticHashTable(initializer, -1.0)
        count, at = tf.Variable(10), v1.placeholder(tf.int32, [])
        return {
            "read": ({"at": at}, {"value": table.lookup(tf.gather(tf.constant([0], tf.int64), at))}),
            "add": ({"step": at}, {"total": count.assign_add(at) + 0}),
        }

    with serve(write_saved_model(tmp_path / "table", build), "--streams=1") as server:
        read = {"signature_name": "read", "inputs": 0}
        first = server.ok(":predict", read)
        server.error(":predict", {**read, "inputs": 7})
        assert server.ok(":predict", read) == first
        assert server.ok(":predict", {"signature_name": "add", "inputs": 5}) == {"outputs": 15}
        assert server.ok(":predict", read) == first


@pytest.mark.thorough
def test_flags_of_tensorflow_model_server(tmp_path):
    model = small_models.identity(tmp_path)
    flags = "--port=8500 --enable_batching --enable_model_warmup=true --rest_api_timeout_in_ms=60000"
    flags += (
        " --tensorflow_intra_op_parallelism=1 --rest_api_enable_cors_support=false --flush_filesystem_caches"
    )
    flags += " --tensorflow_session_parallelism=0 --num_tflite_pools=1"
    with serve(f"--model_base_path={model}", *flags.split()) as server:
        assert server.ok(":predict", {"instances": [1]}) == {"predictions": [1]}
        assert server.ok("/v1/models/default/labels/stable") == server.ok("")
        assert "gRPC is not offered" in server.log() and "--enable_model_warmup has no effect" in server.log()
        assert "cannot listen" in command_error("serve", model, f"--rest_api_port={server.port}")
    assert "use --rest_api_port" in command_error("serve", model, "--port=8500")
    assert "one server for each model" in command_error(
        "serve", "--model_config_file=models.config", status=3
    )
    assert "CORS headers" in command_error("serve", "--rest_api_enable_cors_support", model, status=3)
    # As a start script writes a variable that is not set, and with the model after a switch.
    with serve("--prefer_tflite_model=", "--model_config_file=", "--enable_model_warmup", model) as server:
        assert server.ok(":predict", {"instances": [1]}) == {"predictions": [1]}
    assert "name one model" in command_error("serve")
    for wrong in "--rest_api_port=65536", "--max-queue=0", "--streams=0", "--max-body=3G", "--host=nowhere":
        assert wrong.split("=")[0] in command_error("serve", model, wrong)
    missing = tmp_path / "missing"
    assert str(missing) in command_error("serve", missing, "--rest_api_port=0")


@pytest.mark.thorough
@pytest.mark.parametrize("case", sorted(CORPUS.glob("tf_serving.*")), ids=lambda case: case.name)
def test_the_models_and_examples_of_tensorflow_serving(case):
    with serve(case / json.loads((case / "case.json").read_text())["model"]) as server:
        assert server.ok("")["model_version_status"][0]["state"] == "AVAILABLE"
        known = server.ok("/v1/models/default/metadata")["metadata"]["signature_def"]["signature_def"]
        assert server.error("/v1/models/half:predict", {"instances": [1.0, 5.0]}, status=404) == (
            "Servable not found for request: Latest(half)"
        )
        if "counter" in case.name:
            body = {"signature_name": "incr_counter_by", "inputs": {"delta": 2.0}}
            assert [server.ok(":predict", body) for _ in range(2)] == [{"outputs": 2}] * 2
            return
        offset = 3 if "three" in case.name else 2
        x = np.arange(9.0).reshape(1, 3, 3) if "matrix" in case.name else np.array([1.0, 2.0, 5.0])
        assert server.ok(":predict", {"instances": x.tolist()}) == {"predictions": (x / 2 + offset).tolist()}
        assert server.ok(":predict", {"inputs": x.tolist()}) == {"outputs": (x / 2 + offset).tolist()}
        if "matrix" in case.name or "bundle" in case.name:
            return
        name = "tensorflow/serving/regress" if offset == 3 else "regress_x_to_y"
        body = {"signature_name": name, "examples": [{"x": 1.0}, {"x": 2.0}]}
        assert server.ok(":regress", body) == {"results": [0.5 + offset, 1 + offset]}
        assert known[name]["inputs"]["inputs"]["dtype"] == "DT_STRING"
        if offset == 2:
            results = server.ok(":classify", {**body, "signature_name": "classify_x_to_y"})["results"]
            assert results == [[["", 2.5]], [["", 3]]]
