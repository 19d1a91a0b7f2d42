import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import thaw
from google.protobuf import text_format
from oracle import assert_same, floats
from small_models import command_json
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1
X = floats(2, 3)
SPEC = tf.TensorSpec([None, 3])
WORDS = np.array([b"pear", b"fig", b"apple"], object)


class Accumulator(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(floats(3, 3))
        self.total = tf.Variable(floats(3))

    @tf.function(input_signature=[SPEC])
    def predict(self, x):
        for _ in tf.range(3):
            x = tf.tanh(x @ self.kernel)
        return {f"y{i}": x * i + self.total for i in (10, 2, 1)}

    @tf.function(input_signature=[SPEC])
    def add(self, x):
        return {"total": self.total.assign_add(tf.reduce_sum(x, 0))}

    @tf.function(input_signature=[SPEC])
    def call_python(self, x):
        return {"y": tf.numpy_function(np.sin, [x], tf.float32)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved_model")
    module = Accumulator()
    signatures = {"add": module.add, "call_python": module.call_python, "serving_default": module.predict}
    tf.saved_model.save(module, str(folder), signatures)
    return folder, module.predict(X)


def assert_answers(results, answers):
    assert results.keys() == answers.keys()
    for name, expected in answers.items():
        assert_same(results[name], np.asarray(expected), what=name)


def copy(folder, to):
    return Path(shutil.copytree(folder, to))


def rewrite_as_text(folder):
    message = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (folder / "saved_model.pbtxt").write_text(text_format.MessageToString(message))
    (folder / "saved_model.pb").unlink()


def test_default_signature_in_natural_order(saved):
    folder, answers = saved
    model = thaw.load(folder)
    assert model.signatures == ["serving_default", "add"]
    assert [output.name for output in model.outputs] == ["y1", "y2", "y10"]
    assert_answers(model.run(X), answers)


def test_bare_file_text_and_numbered_exports(saved, tmp_path):
    folder, answers = saved
    rewrite_as_text(copy(folder, tmp_path / "10"))
    (copy(folder, tmp_path / "9") / "saved_model.pb").write_bytes(b"older")
    (tmp_path / "11").mkdir()
    for path in (folder / "saved_model.pb", tmp_path / "10/saved_model.pbtxt", tmp_path):
        assert_answers(thaw.load(path).run(X), answers)


def test_signatures_share_the_state_of_a_session(saved):
    folder, answers = saved
    theirs, model = tf.saved_model.load(str(folder)), thaw.load(folder)
    session = model.session()
    for signature in ("add", "serving_default", "add"):
        assert_answers(session.run(X, signature), theirs.signatures[signature](x=X))
    assert_answers(model.run(X), answers)
    session.reset()
    assert_answers(session.run(X), answers)


def test_unwritten_variables_are_constants(saved):
    def reads(*options):
        report = command_json("bench", saved[0], "--shape=2,3", "--seconds=0", "--profile", *options)
        return sum(layer["calls"] for layer in report["layers"] if layer["op"] == "VariableRead")

    assert reads() == 3  # `total`, which "add" writes, once for each output; never `kernel`
    assert reads("--signature=serving_default") == 0


def test_choosing_a_signature(saved):
    assert thaw.load(saved[0], signature="add").signatures == ["add"]
    with pytest.raises(thaw.InputError, match=r"no signature 'ad'.*add, call_python, serving_default"):
        thaw.load(saved[0], signature="ad")
    with pytest.raises(thaw.UnsupportedError, match="PyFunc"):
        thaw.load(saved[0], signature="call_python")


def test_no_default_signature(tmp_path):
    module = Accumulator()
    tf.saved_model.save(module, str(tmp_path), {"add": module.add, "predict": module.predict})
    with pytest.raises(thaw.InputError, match="--signature: add, predict"):
        thaw.load(tmp_path)
    assert thaw.load(tmp_path, signature="predict").signatures == ["predict", "add"]
    report = command_json("inspect", tmp_path)
    assert report["signatures"] == ["add", "predict"]
    assert "needs --signature" in report["repairs"][0]


def test_methods_stand_in_for_signatures(tmp_path):
    offset = tf.constant(floats(3))

    class Layer(Accumulator):
        @tf.function
        def __call__(self, pair, training):
            return [pair["b"] @ self.kernel * (0.0 if training else 1.0), pair["a"] + self.total + offset]

    module, pair = Layer(), {"b": X, "a": -X}
    module(pair, training=True)
    module(pair, training=False)
    tf.saved_model.save(module, str(tmp_path), signatures={})
    model = thaw.load(tmp_path)
    assert model.signatures == ["serving_default", "add", "predict"]
    assert_answers(model.run(X, "add"), module.add(X))
    assert_answers(model.run(pair), {f"output_{i}": y for i, y in enumerate(module(pair, training=False))})


def test_fields_in_any_order(saved, tmp_path):
    file = copy(saved[0], tmp_path / "model") / "saved_model.pb"
    meta = saved_model_pb2.SavedModel.FromString(file.read_bytes()).meta_graphs[0]
    objects = type(meta)(object_graph_def=meta.object_graph_def).SerializeToString()
    meta.ClearField("object_graph_def")
    body = objects + meta.SerializeToString()
    length = bytes(len(body) >> shift & 0x7F | 0x80 for shift in (0, 7, 14)) + bytes([len(body) >> 21])
    file.write_bytes(b"\x08\x01\x12" + length + body)
    assert_answers(thaw.load(file).run(X), saved[1])


def test_lost_variables(saved, tmp_path):
    shutil.copy(saved[0] / "saved_model.pb", tmp_path)
    with pytest.raises(thaw.InputError, match=r"weights.*not found"):
        thaw.load(tmp_path)
    assert_answers(thaw.load(tmp_path, weights=saved[0]).run(X), saved[1])


def test_weights_are_mapped(tmp_path):
    module = tf.Module()
    module.table = tf.Variable(floats(8192, 512))
    lookup = tf.function(
        lambda ids: tf.gather(module.table, ids), input_signature=[tf.TensorSpec([2], tf.int32)]
    )
    tf.saved_model.save(module, str(tmp_path), lookup)
    model = thaw.load(tmp_path)
    assert_same(model.run(np.int32([8191, 7]))["output_0"], module.table.numpy()[[8191, 7]])
    mapping = Path("/proc/self/smaps").read_text().split(str(tmp_path / "variables/variables.data"))[1]
    resident_kilobytes = int(mapping.split("Rss:")[1].split()[0])
    assert resident_kilobytes < 8192


def export_v1(folder, build, tag_sets=(["serve"],)):
    """`build` gives the inputs and the outputs by key, for each set of tags."""
    builder = v1.saved_model.Builder(str(folder))
    for tags in tag_sets:
        with tf.Graph().as_default(), v1.Session() as session:
            inputs, outputs = (
                {key: v1.saved_model.build_tensor_info(tensor) for key, tensor in tensors.items()}
                for tensors in build(tags)
            )
            session.run(v1.global_variables_initializer())
            arguments = {
                "signature_def_map": {"only": v1.saved_model.build_signature_def(inputs, outputs)},
                "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
                "main_op": tf.group(v1.local_variables_initializer(), v1.tables_initializer()),
            }
            if tags == tag_sets[0]:
                builder.add_meta_graph_and_variables(session, tags, **arguments)
            else:
                builder.add_meta_graph(tags, **arguments)
    builder.save()


def test_tags(tmp_path):
    def build(tags):
        x = v1.placeholder(tf.float32, X.shape)
        return {"x": x}, {"y": x * v1.Variable(2.0) + len(tags)}

    export_v1(tmp_path, build, [["serve", "gpu"], ["serve"]])
    assert_same(thaw.load(tmp_path).run(X)["y"], X * 2 + 1)
    assert_same(thaw.load(tmp_path, tags=["gpu", "serve"]).run(X)["y"], X * 2 + 2)
    with pytest.raises(thaw.InputError, match=r"'train'.*'serve,gpu', 'serve'"):
        thaw.load(tmp_path, tags=["train"])


def test_sparse_and_ragged_signature_tensors(tmp_path):
    def build(_):
        x = v1.sparse_placeholder(tf.float32)
        rows = tf.RaggedTensor.from_row_splits(x.values, x.dense_shape, validate=False)
        return {"x": x}, {"rows": rows, "y": x.with_values(-x.values)}

    export_v1(tmp_path, build)
    indices, values, shape = np.int64([[0, 1]]), floats(1), np.int64([0, 1])
    results = thaw.load(tmp_path).run({"x/indices": indices, "x/values": values, "x/dense_shape": shape})
    answers = {
        "rows/0": values,
        "rows/1": shape,
        "y/indices": indices,
        "y/values": -values,
        "y/dense_shape": shape,
    }
    assert_answers(results, answers)


def test_init_op_runs_after_the_restore(tmp_path):
    def build(_):
        x = v1.placeholder(tf.float32, X.shape)
        saved = v1.Variable(3.0, use_resource=False)
        local = v1.Variable(saved * 2, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        random = v1.Variable(tf.random.uniform([], 1, 2), collections=[v1.GraphKeys.LOCAL_VARIABLES])
        return {"x": x}, {"y": x * local + saved, "drawn": tf.identity(random)}

    export_v1(tmp_path, build)
    model = thaw.load(tmp_path)
    assert_same(model.run(X)["y"], X * 6 + 3)
    assert 1 <= model.run(X)["drawn"] == model.run(X)["drawn"] < 2


def vocabulary_table(path):
    index = tf.lookup.TextFileIndex
    reader = tf.lookup.TextFileInitializer(
        str(path), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    return tf.lookup.StaticHashTable(reader, -1)


def export_table(folder, table):
    module = tf.Module()
    module.table = table
    find = tf.function(
        lambda words: {"ids": table.lookup(words)}, input_signature=[tf.TensorSpec([None], tf.string)]
    )
    tf.saved_model.save(module, str(folder), find)


@pytest.fixture(scope="module", params=["tf1", "tf1 text", "tf2"])
def with_asset(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("asset")
    vocabulary = folder / "fruit.txt"
    vocabulary.write_text("apple\npear\n")

    def build(_):
        words = v1.placeholder(tf.string, [None])
        return {"words": words}, {"ids": vocabulary_table(vocabulary).lookup(words)}

    if request.param == "tf2":
        export_table(folder / "model", vocabulary_table(vocabulary))
    else:
        export_v1(folder / "model", build)
    if request.param == "tf1 text":
        rewrite_as_text(folder / "model")
    return folder / "model"


def test_asset_fills_a_table(with_asset, tmp_path):
    moved = copy(with_asset, tmp_path / "moved")
    (moved / "assets/fruit.txt").write_text("fig\napple\n")
    (tmp_path / "link").symlink_to(moved)
    assert thaw.load(with_asset).run(WORDS)["ids"].tolist() == [1, -1, 0]
    assert thaw.load(tmp_path / "link").run(WORDS)["ids"].tolist() == [-1, 0, 1]


def test_table_that_is_only_read_is_not_state(with_asset):
    assert not command_json("inspect", with_asset)["stateful"]


def test_assets_stay_inside_the_folder(with_asset, tmp_path):
    moved = copy(with_asset, tmp_path / "moved")
    outside = (moved / "assets/fruit.txt").rename(tmp_path / "abc")
    with pytest.raises(thaw.InputError, match=r"'fruit.txt' is missing"):
        thaw.load(moved)
    (moved / "assets/fruit.txt").symlink_to(outside)
    with pytest.raises(thaw.InputError, match="out of the model's folder"):
        thaw.load(moved)
    file = next(moved.glob("saved_model.pb*"))
    file.write_bytes(file.read_bytes().replace(b"fruit.txt", b"../../abc"))
    with pytest.raises(thaw.InputError, match="'abc' is missing"):
        thaw.load(moved)


@pytest.mark.parametrize("is_dense", [False, True])
def test_mutable_table_is_restored(tmp_path, is_dense):
    tables = tf.lookup.experimental
    table = (
        tables.DenseHashTable(tf.string, tf.int64, -1, "", "-", 8)
        if is_dense
        else tables.MutableHashTable(tf.string, tf.int64, -1)
    )
    table.insert(WORDS[:2], np.int64([7, 8]))
    export_table(tmp_path, table)
    assert thaw.load(tmp_path).run(WORDS)["ids"].tolist() == [7, 8, -1]


def test_session_bundle(tmp_path):
    def field(number, *parts):
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body

    def generic(name, key, tensor):
        return field(
            2, field(1, name), field(2, field(3, field(1, field(1, key), field(2, field(1, tensor)))))
        )

    (tmp_path / "00000123").mkdir()
    with tf.Graph().as_default(), v1.Session() as session:
        tf.multiply(v1.placeholder(tf.float32, X.shape, "a"), v1.get_variable("scale", [3]), "b")
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(write_version=1, sharded=True)
        saver.save(session, str(tmp_path / "00000123/export"), write_state=False)
        meta, answer = saver.export_meta_graph(), session.run("b:0", {"a:0": X})
    signatures = generic(b"inputs", b"x", b"a:0") + generic(b"outputs", b"y", b"b:0")
    meta.collection_def["serving_signatures"].any_list.value.add(value=signatures)
    (tmp_path / "00000123/export.meta").write_bytes(meta.SerializeToString())
    assert_answers(thaw.load(tmp_path).run({"x": X}), {"y": answer})
