"""--device cuda as users meet it, with the simulated device in place of a GPU."""

import ctypes

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from numpy.testing import assert_allclose, assert_array_equal
from small_models import COMMAND, DEMO, command, command_error, command_json, v1

MODULE = COMMAND.parent / "tests/cpp/libthaw-simulated.so"
CUDA = 2


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.setenv("THAW_CUDA_MODULE", str(MODULE))


class DLTensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("kind", ctypes.c_int32), ("ordinal", ctypes.c_int32))


def tensor_in(capsule):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return DLTensor.from_address(get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


def call(name, *numbers):
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_size_t] * len(numbers))
    return prototype((f"thaw_simulated_{name}", ctypes.CDLL(MODULE)))(*numbers)


def read(array, like):
    capsule = array.__dlpack__(stream=1)
    assert tensor_in(capsule).kind == CUDA
    address = call("resolve", tensor_in(capsule).data, like.nbytes)
    return np.frombuffer(ctypes.string_at(address, like.nbytes), like.dtype).reshape(like.shape)


class GpuArray:
    """Another library's array on the simulated device."""

    def __init__(self, array, ordinal=0):
        self.array, self.ordinal, self.streams = array, ordinal, []
        self.address = call("allocate", array.nbytes)
        ctypes.memmove(call("resolve", self.address, array.nbytes), array.tobytes(), array.nbytes)

    def __dlpack_device__(self):
        return CUDA, self.ordinal

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        tensor = tensor_in(capsule)
        tensor.data, tensor.kind, tensor.ordinal = self.address, CUDA, self.ordinal
        return capsule


@pytest.fixture
def parser(tmp_path):
    def build():
        numbers = tf.strings.to_number(v1.placeholder(tf.string, [2, 2], "text"), name="parse")
        tf.nn.softmax(tf.matmul(numbers, numbers, name="square"), name="y")

    return small_models.write_graph(tmp_path / "parser.pb", build)


A, B = np.float32([[1, 2], [3, 4]]), np.float32([10, 20])


def test_inspect_needs_no_gpu(parser, monkeypatch):
    monkeypatch.setenv("THAW_CUDA_MODULE", "/absent")
    found = command_json("inspect", parser, "--device", "CUDA:1", "--layers")
    assert [(step["name"], step["device"], step["reason"]) for step in found["placement"]] == [
        ("parse", "cpu", "no GPU kernel"),
        ("square", "cuda", None),
        ("y", "cuda", None),
    ]
    assert found["copies"] == [{"name": "parse", "type": "float32[2, 2]"}]
    assert "on the CPU: no GPU kernel" in command("inspect", parser, "--device=cuda").stdout
    assert "placement" not in command_json("inspect", parser)


@pytest.mark.parametrize(("module", "cause"), [("/absent", "no CUDA module"), (__file__, "cannot load")])
def test_a_missing_module_never_means_the_cpu(tmp_path, monkeypatch, module, cause):
    monkeypatch.setenv("THAW_CUDA_MODULE", module)
    model = small_models.arithmetic(tmp_path)
    assert cause in command_error("bench", model, "--device=cuda", status=4)
    with pytest.raises(thaw.InternalError, match=cause):
        thaw.load(model, device="cuda")


@pytest.mark.usefixtures("simulated")
class TestOnTheSimulatedDevice:
    def test_the_tools(self, parser, tmp_path):
        np.save(text := tmp_path / "text.npy", np.array([["1", "2"], ["0", "-1"]], "S"))
        command("verify", parser, text, "--device=cuda", "--workspace=16M")
        timed = command_json("bench", parser, text, "--device=cuda", "--seconds=0", "--profile")
        assert timed["device"] == "the simulated device"
        assert {layer["sources"][0] for layer in timed["layers"] if layer["kernel"] == "cpu"} == {"parse"}
        assert "--workspace" in command_error("run", parser, text, "--device=cuda", "--workspace=much")

    @pytest.mark.filterwarnings("ignore:raw heads")
    @pytest.mark.parametrize(("precision", "pixels"), [("fp32", 0.01), ("fp16", 1)])
    def test_a_detector_finds_the_same(self, precision, pixels):
        def detect(**options):
            return thaw.load(DEMO / "retinanet.h5", **options).detect(DEMO / "shapes.png")

        wanted, got = detect(), detect(device="cuda", precision=precision)
        assert len(got) == len(wanted) > 0
        by_place = [sorted((found.label, *found.box) for found in each) for each in (got, wanted)]
        assert_allclose(*by_place, atol=pixels / 2)

    def test_sessions_keep_their_own_state(self, tmp_path):
        model = thaw.load(small_models.counter(tmp_path), device="cuda")
        session = model.session()
        assert [model.run(1.0)["total"], model.run(2.0)["total"], session.run(5.0)["total"]] == [11, 13, 15]

    def test_arrays_come_and_go_through_dlpack(self, tmp_path):
        model = thaw.load(small_models.arithmetic(tmp_path), device="cuda")
        a = GpuArray(A)
        assert_array_equal(model.run({"a": a, "b": B})["sum"], A + B)
        assert a.streams == [1]

        left = model.run({"a": a, "b": B}, on_device=True)
        again = model.run_async({"a": left["sum"], "b": B}, on_device=True).result()
        assert left["sum"].__dlpack_device__() == (CUDA, 0)
        del model
        assert_array_equal(read(left["scaled"], A), 2 * A)
        assert_array_equal(read(again["sum"], A), A + 2 * B)

    def test_outputs_go_into_buffers_on_either_side(self, tmp_path):
        model = thaw.load(small_models.arithmetic(tmp_path), device="cuda")
        a, scaled = GpuArray(A), np.empty_like(A)
        results = model.run({"a": a, "b": B}, out={"sum": a, "scaled": scaled}, on_device=True)
        assert results["sum"] is a
        assert_array_equal(read(a, A), A + B)
        assert_array_equal(scaled, 2 * A)

        fed = A.copy()
        model.run({"a": fed, "b": GpuArray(B)}, out={"sum": fed}, on_device=True)
        assert_array_equal(fed, A + B)

    def test_arrays_that_do_not_fit(self, tmp_path):
        path = small_models.arithmetic(tmp_path)
        model = thaw.load(path, device="cuda")
        for array, cause in [
            (GpuArray(A.astype(np.float64)), "float32"),
            (GpuArray(A.T), "contiguous"),
            (GpuArray(A, ordinal=1), "cuda:1"),
            (GpuArray(B), r"float32\[\?, 2\]"),
        ]:
            with pytest.raises(thaw.InputError, match=cause):
                model.run({"a": array, "b": B})
        with pytest.raises(thaw.InputError, match="exactly that type and shape"):
            model.run({"a": A, "b": B}, out={"sum": GpuArray(A[:1])})
        with pytest.raises(thaw.InputError, match="cuda:0"):
            thaw.load(path).run({"a": GpuArray(A), "b": B})
        with pytest.raises(thaw.InputError, match="on_device"):
            thaw.load(path).run({"a": A, "b": B}, on_device=True)
