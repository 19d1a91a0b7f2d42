"""ONNX files as a whole: options, names, weights, refusals and damage."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import thaw
from onnx import TensorProto, helper, numpy_helper
from onnx_models import (
    assert_same,
    check,
    command_json,
    floats,
    make_model,
    node,
    runtime_answers,
    save,
    untyped,
)

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

X, K, W = floats(2, 3), floats(1), floats(3, 3)
FEEDS = {"x:0": X, "k": K}
NODES = [
    node("MatMul", "x:0 w", "product"),
    node("Relu", "product", "active"),
    node("Mul", "active k", "y:0"),
]
Y = np.maximum(X @ W, 0) * K


def small_model(nodes=NODES):
    return make_model(nodes, FEEDS, {"w": W}, outputs="y:0", is_open=True)


def answer(model, feeds=FEEDS, **options):
    return list(thaw.load(save(model), **options).run(feeds).values())


def test_any_name_any_order_and_a_later_format():
    model = small_model(NODES[::-1])
    model.ir_version = 99
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    loaded = thaw.load(save(model, "renamed.pb"))
    assert [[spec.name for spec in side] for side in (loaded.inputs, loaded.outputs)] == [["x", "k"], ["y"]]
    assert_same(loaded.run({"x": X, "k": K}).values(), [Y])


def test_options_cut_and_fix_the_graph():
    model = small_model()
    assert_same(answer(model, X, outputs=["product"]), [X @ W])
    assert_same(answer(model, {"active": X, "k": K}, inputs=["active:0", "k"]), [X * K])
    assert_same(answer(model, {"x": X, "w": -W}, inputs=["x", "w"], outputs=["product"]), [X @ -W])
    assert_same(answer(model, X, set={"k": 2}), [np.maximum(X @ W, 0) * 2])
    assert tuple(thaw.load(save(model), shape={"x": [5, 3]}).outputs[0].shape) == (5, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": ["produce"]}, "did you mean 'product'"),
        ({"inputs": ["active"]}, "also depend on the input 'k'"),
        ({"shape": [1, 3]}, "needs a name"),
        ({"shape": {"active": [1, 3]}}, "no input 'active'"),
        ({"signature": "s"}, "no signatures"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(thaw.InputError, match=words):
        answer(small_model(), **options)


def test_inspect_verify_and_plans():
    path = save(small_model())
    assert command_json("inspect", path)["format"] == "ONNX opset 18"
    np.savez("feeds.npz", x=X, k=K)
    command_json("verify", path, "feeds.npz")
    thaw.load(path).save("model.thaw")
    assert_same(thaw.load("model.thaw").run({"x": X, "k": K}).values(), [Y])


def test_everything_unsupported_is_listed_and_can_be_cut_off():
    nodes = [
        node("Odd", "x:0", "a", domain="local", name="first"),
        node("StringNormalizer", "a", "b", name="second"),
        node("Cast", "k", "c", to=TensorProto.FLOAT8E5M2, name="third"),
        node("Add", "b c", "y:0"),
        node("Unused", "k", "d"),
    ]
    with pytest.raises(thaw.UnsupportedError) as refusal:
        answer(small_model(nodes))
    for words in (
        "local.Odd at 'first'",
        "StringNormalizer at 'second'",
        "Cast at 'third': the type float8e5m2",
    ):
        assert words in str(refusal.value)
    assert "Unused" not in str(refusal.value)
    model = small_model(nodes)
    model.graph.value_info.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "bc"
    )
    assert_same(answer(model, {"b": X, "c": K}, inputs=["b", "c"]), [X + K])


@pytest.mark.parametrize("opset", [6, 99])
def test_other_opsets_are_named(opset):
    with pytest.raises(thaw.UnsupportedError, match=f"opset {opset}"):
        answer(make_model(NODES, FEEDS, opset=opset))


def test_weights_in_every_storage():
    for dtype in ("float32", "float64", "float16", "int8", "uint16", "int64", "uint32", "uint64", "bool"):
        values = np.arange(4).astype(dtype)
        stored = helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(values.dtype), [4], values.tolist())
        assert_same(answer(make_model([node("Constant", "", value=stored)], {}), {}), [values])
    model = make_model([node("Add", "x s")], {"x": X})
    parts = numpy_helper.from_array(floats(2), "s"), numpy_helper.from_array(np.array([1, 5]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert_same(answer(model, X), runtime_answers(save(model), {"x": X}))


def with_external_weights(location, offset=0):
    model = small_model()
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, offset, W.nbytes)
    weight.ClearField("raw_data")
    Path("folder").mkdir(exist_ok=True)
    return save(model, "folder/model.onnx")


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_data(offset):
    path = with_external_weights("weights.bin", offset)
    with pytest.raises(thaw.InputError, match=r"'weights\.bin' is missing"):
        thaw.load(path)
    Path("folder/weights.bin").write_bytes(bytes(offset) + W.tobytes()[:-1])
    with pytest.raises(thaw.InputError, match="truncated"):
        thaw.load(path)
    Path("folder/weights.bin").write_bytes(bytes(offset) + W.tobytes())
    assert_same(thaw.load(path).run(FEEDS).values(), [Y])


@pytest.mark.parametrize("location", ["../outside.bin", "{}/outside.bin", "link.bin", "up/outside.bin"])
def test_external_data_stays_in_the_folder(location):
    path = with_external_weights(location.format(Path.cwd()))
    Path("outside.bin").write_bytes(W.tobytes())
    Path("folder/link.bin").symlink_to("../outside.bin")
    Path("folder/up").symlink_to("..")
    with pytest.raises(thaw.InputError, match="the model's folder"):
        thaw.load(path)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("Neg", "y:0", "a"), node("Neg", "a", "y:0")], "depends on itself"),
        ([node("Neg", "nowhere", "y:0")], "nothing computes the tensor 'nowhere'"),
        ([node("Neg", "k", "y:0")] * 2, "two nodes"),
        ([node("Add", "k", "y:0", name="sum")], r"'sum' \(Add\): its input 1 is missing"),
    ],
)
def test_broken_graphs(nodes, words):
    with pytest.raises(thaw.InputError, match=words):
        answer(small_model(nodes))


def test_a_function_that_calls_itself_is_refused():
    endless = helper.make_function("local", "F", ["a"], ["b"], [node("F", "a", "b", domain="local")], [])
    with pytest.raises(thaw.InputError, match="nest more than"):
        answer(make_model([node("F", "k", domain="local")], FEEDS, functions=[endless]))


@pytest.mark.thorough
def test_damaged_bytes_never_crash():
    branch = helper.make_graph([node("Softmax", "p", "s", axis=1)], "branch", [], untyped("s"))
    nodes = [
        node("Conv", "x w", "c", pads=[1, 0, 1, 0], strides=[1, 2]),
        node("AveragePool", "c", "p", kernel_shape=[2, 1], ceil_mode=1),
        node("If", "flag", then_branch=branch, else_branch=branch),
    ]
    feeds = {"x": floats(1, 1, 4, 4), "flag": np.array(True)}
    content = Path(check(nodes, feeds, {"w": floats(2, 1, 2, 2)})).read_bytes()
    random = np.random.default_rng(0)
    refusals = 0
    for _ in range(300):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] = random.integers(20)
        Path("damaged.onnx").write_bytes(damaged)
        try:
            thaw.load("damaged.onnx", threads=1).run(feeds)
        except (thaw.InputError, thaw.UnsupportedError):
            refusals += 1
    assert refusals > 100


@pytest.mark.slow
@pytest.mark.parametrize(("batch", "length"), [(1, 7), (3, 40)])
def test_minilm_agrees_with_onnx_runtime(batch, length):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    random = np.random.default_rng(0)
    feeds = {
        "input_ids": random.integers(1000, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < random.integers(3, length, (batch, 1))).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (batch, length)),
    }
    assert_same(thaw.load(path).run(feeds).values(), runtime_answers(path, feeds))
