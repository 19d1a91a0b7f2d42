"""Graphs that are stored apart from their weights."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
import thaw
from oracle import SESSION_CONFIG, assert_same, bfloat16, bools, floats, ints

v1 = tf.compat.v1
X = floats(2, 130)
VERSIONS = pytest.mark.parametrize("version", [1, 2])


def save(folder, build, version=2, variables=None, **saver_options):
    """Writes model.meta, bare.pb (which has no saver) and the checkpoint; returns the answers."""
    config = v1.ConfigProto(device_count={"CPU": 2}, graph_options=SESSION_CONFIG.graph_options)
    with tf.Graph().as_default() as graph, v1.Session(config=config) as session:
        x = v1.placeholder(tf.float32, X.shape, "x")
        outputs = {name: tf.identity(value, name) for name, value in build(x).items()}
        tf.io.write_graph(graph, str(folder), "bare.pb", as_text=False)
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(variables and variables(), write_version=version, **saver_options)
        saver.save(session, str(folder / "model"))
        return session.run(outputs, {x: X})


def check(path, answers, **options):
    results = thaw.load(path, inputs=["x"], outputs=list(answers), **options).run(X)
    for name, expected in answers.items():
        assert_same(results[name], expected, what=name)


def dense(x):
    with tf.device("/cpu:0"):
        kernel = v1.get_variable("kernel", [130, 5], use_resource=False)
    with tf.device("/cpu:1"):
        bias = v1.get_variable("bias", [5], use_resource=True)
    return {"y": x @ kernel + bias}


def partitioned(x):
    rows = v1.get_variable("rows", [130, 4], partitioner=v1.fixed_size_partitioner(3))
    columns = v1.get_variable("columns", [4, 9000], partitioner=v1.fixed_size_partitioner(11, axis=1))
    return {"y": x @ rows.as_tensor() @ columns.as_tensor()}


@pytest.fixture(scope="module", params=[(1, False), (1, True), (2, False), (2, True)], ids=str)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    version, sharded = request.param
    return folder, save(folder, dense, version, sharded=sharded)


def weight_files(folder):
    return sorted(path for path in folder.glob("model*") if path.suffix != ".meta")


def test_weights_in_every_form(saved):
    folder, answers = saved
    for weights in [
        folder / "model",
        folder,
        folder / "checkpoint",
        folder / "model.meta",
        *weight_files(folder),
    ]:
        check(folder / "bare.pb", answers, weights=weights)


def test_model_in_every_form(saved):
    folder, answers = saved
    for path in [folder / "model.meta", folder / "model", folder, *weight_files(folder)]:
        check(path, answers)


def test_damage_is_named_or_harmless(saved, tmp_path):
    folder, answers = saved
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    random = np.random.RandomState(0)
    for path in weight_files(tmp_path):
        whole = path.read_bytes()
        places = [*random.randint(len(whole), size=10), *range(max(len(whole) - 48, 0), len(whole), 3)]
        flipped = [whole[:i] + bytes([whole[i] ^ 0xA5]) + whole[i + 1 :] for i in places]
        refusals = 0
        for damaged in [b"", whole[:-1], *flipped]:
            path.unlink()
            path.write_bytes(damaged)
            try:
                check(tmp_path / "bare.pb", answers, weights=tmp_path / "model")
            except thaw.InputError as error:
                refusals += path.name in str(error)
        assert refusals >= 10
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("version", "lost"), [(1, "model-00001-of-00002"), (2, "model.data-00001-of-00002"), (2, "model.index")]
)
def test_missing_file_is_named(tmp_path, version, lost):
    save(tmp_path, dense, version, sharded=True)
    (tmp_path / lost).unlink()
    with pytest.raises(thaw.InputError, match=lost):
        thaw.load(tmp_path / "model.meta")


@pytest.mark.parametrize("name", ["model.index", "model.data-00000-of-00001"])
def test_git_lfs_pointer(tmp_path, name):
    save(tmp_path, dense)
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    with pytest.raises(thaw.InputError, match=f"{name}.*git lfs pull"):
        thaw.load(tmp_path / "model.meta")


def test_graph_named_like_its_checkpoint(tmp_path):
    answers = save(tmp_path, dense)
    check((tmp_path / "model.meta").rename(tmp_path / "model"), answers)


def test_wrong_checksum_names_the_tensor(tmp_path):
    save(tmp_path, dense)
    shard = tmp_path / "model.data-00000-of-00001"
    shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))
    with pytest.raises(thaw.InputError, match=f"'kernel'.*{shard.name}.*checksum"):
        thaw.load(tmp_path / "model.meta")


@VERSIONS
def test_every_type(tmp_path, version):
    values = [bools(3), floats(2, 3), floats(), floats(0, 2), np.array([b"", b"a\0b", b"c" * 300], object)]
    values += [ints(3, dtype=dtype) for dtype in (np.int8, np.uint8, np.int16, np.int32, np.int64)]
    values += [floats(3, dtype=dtype) for dtype in (np.float16, np.float64, np.complex64, np.complex128)]
    values += [floats(3, dtype=bfloat16)] * (version == 2)
    # The booleans come first, and leave all that follow them unaligned.
    answers = save(
        tmp_path, lambda _: {f"y{i}": v1.Variable(x, name=f"v{i:02}") for i, x in enumerate(values)}, version
    )
    check(tmp_path / "model.meta", answers)


@VERSIONS
def test_partitioned_variables(tmp_path, version):
    answers = save(tmp_path, partitioned, version)
    check(tmp_path / "model.meta", answers)
    check(tmp_path / "bare.pb", answers, weights=tmp_path)


@VERSIONS
def test_other_partitions_than_the_saved_ones(tmp_path, version):
    def whole(x):
        return {"y": x @ v1.get_variable("rows", [130, 4]) @ v1.get_variable("columns", [4, 9000])}

    answers = {build: save(tmp_path / build.__name__, build, version) for build in (whole, partitioned)}
    check(tmp_path / "whole/model.meta", answers[partitioned], weights=tmp_path / "partitioned")
    check(tmp_path / "partitioned/model.meta", answers[whole], weights=tmp_path / "whole")


@pytest.mark.parametrize("reshape", [False, True])
def test_restore_nodes_choose_the_keys(tmp_path, reshape):
    def swapped():
        return dict(zip(["bias", "kernel"], v1.global_variables(), strict=True))

    check(tmp_path / "model.meta", save(tmp_path, dense, variables=swapped, reshape=reshape))


def test_unsaved_variable_takes_its_initialiser(tmp_path):
    def with_state(x):
        state = v1.Variable(tf.fill([2, 5], 0.5) * 3, name="state", use_resource=False)
        return {"y": state.assign_add(dense(x)["y"])}

    answers = save(tmp_path, with_state, variables=lambda: v1.global_variables()[1:])
    check(tmp_path / "model.meta", answers)


def test_unsaved_state_starts_as_its_reset_leaves_it(tmp_path):
    def with_state(x):
        state = v1.get_variable("state", [2, 5], use_resource=False)
        state.assign(tf.ones([2, 5]))
        y = dense(x)["y"]
        return {"y": y, "total": state.assign(state + y)}

    y = save(tmp_path, with_state, variables=lambda: v1.global_variables()[1:])["y"]
    check(tmp_path / "model.meta", {"total": y + 1})
    graph = v1.GraphDef.FromString((tmp_path / "bare.pb").read_bytes())
    pruned = v1.GraphDef(node=[node for node in graph.node if node.name != "state/Assign"])
    (tmp_path / "pruned.pb").write_bytes(pruned.SerializeToString())
    check(tmp_path / "pruned.pb", {"total": y + 1}, weights=tmp_path)


def test_unsaved_random_variables_are_listed(tmp_path):
    save(tmp_path / "a", dense)
    save(tmp_path / "b", partitioned)
    with pytest.raises(thaw.InputError, match=r"lacks.*'bias', 'kernel'"):
        thaw.load(tmp_path / "a/model.meta", weights=tmp_path / "b")
    with pytest.raises(thaw.InputError, match=r"--weights.*'bias', 'kernel'"):
        thaw.load(tmp_path / "a/bare.pb")


def test_initialisers_never_stand_in_for_a_whole_checkpoint(tmp_path):
    save(tmp_path, lambda x: {"y": x * v1.Variable(0.0, name="scale")})
    for path in weight_files(tmp_path):
        path.unlink()
    with pytest.raises(thaw.InputError, match=r"--weights.*'scale'"):
        thaw.load(tmp_path / "model.meta")


def test_checkpoint_of_another_shape(tmp_path):
    for size in (1, 130):
        save(tmp_path / str(size), lambda x, size=size: {"y": x * v1.get_variable("scale", [size])})
    with pytest.raises(thaw.InputError, match=r"'scale' is float32\[130\].*float32\[1\]"):
        thaw.load(tmp_path / "130/model.meta", weights=tmp_path / "1")


def test_folder_with_several_checkpoints(tmp_path):
    answers = save(tmp_path, dense)
    save(tmp_path / "other", dense)
    for path in weight_files(tmp_path / "other"):
        path.rename(tmp_path / path.name.replace("model", "zzz"))
    (tmp_path / "checkpoint").write_bytes(b'model_checkpoint_path: "C:\\\\runs\\\\model"\r\n')
    check(tmp_path / "bare.pb", answers, weights=tmp_path)
    (tmp_path / "checkpoint").unlink()
    with pytest.raises(thaw.InputError, match=r"several checkpoints.*model.*zzz"):
        thaw.load(tmp_path / "bare.pb", weights=tmp_path)
