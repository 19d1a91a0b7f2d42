"""The package among other processes and other libraries."""

import itertools
import pickle
import shutil

import pytest
import small_models
import thaw
from small_models import DATA, DEMO, python


@pytest.mark.filterwarnings("ignore:raw heads")
def test_a_pickle_needs_no_files_and_keeps_the_options(tmp_path):
    files = [shutil.copy(DEMO / name, tmp_path) for name in ["retinanet.h5", "classes.csv"]]
    model = thaw.load(files[0], labels=files[1], resize="128:128", threads=1)
    shutil.rmtree(tmp_path)
    twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    found, wanted = (each.detect(DEMO / "shapes.png", 0.05) for each in [twin, model])
    assert found == wanted
    assert found[0].name


def test_a_pickle_has_every_signature_and_the_saved_variables(tmp_path):
    model = thaw.load(small_models.counter(tmp_path))
    model.run(5)
    assert pickle.loads(pickle.dumps(model)).run(signature="peek")["total"] == 10
    with pytest.raises(TypeError, match="pickle its model"):
        pickle.dumps(model.session())


def test_a_damaged_pickle_is_an_input_error(tmp_path):
    pickled = pickle.dumps(thaw.load(small_models.identity(tmp_path)))
    with pytest.raises(thaw.InputError, match=r"^the pickled model: the plan is damaged"):
        pickle.loads(pickled.replace(b"GraphDef", b"GraphDeg"))


def test_models_and_errors_cross_to_a_spawned_process(tmp_path):
    code = """
import multiprocessing, os, sys, thaw
model = thaw.load(sys.argv[1])
os.remove(sys.argv[1])
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(model.run, [3])["y"])
    try:
        pool.apply(model.run, ["three"])
    except thaw.InputError:
        print("refused")
"""
    assert python(code, small_models.identity(tmp_path)).split() == ["3.0", "refused"]


USES = """
import importlib, os, sys
import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

def use_thaw(thaw):
    for path in sys.argv[2:]:
        model = thaw.load(path)
        assert model.run(np.full((1, 64, 64, 3), -50, np.float32))

def use_tensorflow(tf):
    graph = tf.function(lambda x: x * x).get_concrete_function(tf.TensorSpec([]))
    assert graph(3.0) == 9 and graph.graph.as_graph_def().SerializeToString()

def use_onnxruntime(runtime):
    runtime.disable_telemetry_events()
    path = importlib.import_module("onnxruntime.datasets").get_example("mul_1.onnx")
    session = runtime.InferenceSession(path)
    assert session.run(None, {"X": np.ones((3, 2), np.float32)})[0].sum() == 21

def use_h5py(h5py):
    with h5py.File(sys.argv[2]) as file:
        assert "model_weights" in file

order = sys.argv[1].split()
for count in range(len(order)):
    for name in order[: count + 1]:
        globals()["use_" + name](importlib.import_module(name))
print("done")
"""
LIBRARIES = ["thaw", "tensorflow", "onnxruntime", "h5py"]


def share_a_process(order):
    assert python(USES, " ".join(order), DEMO / "retinanet.h5", DATA / "shapes.pb") == "done"


@pytest.mark.thorough
@pytest.mark.parametrize("order", [LIBRARIES, LIBRARIES[::-1]], ids=" ".join)
def test_shares_a_process_when_first_and_when_last(order):
    share_a_process(order)


@pytest.mark.slow
@pytest.mark.parametrize("order", list(itertools.permutations(LIBRARIES)), ids=" ".join)
def test_shares_a_process_in_every_order(order):
    share_a_process(order)
