"""The structure of models, the ways they are saved, the options, and bad files."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import h5py
import keras
import numpy as np
import pytest
import thaw
from keras import layers as L
from keras_models import FORMATS, assert_agrees, assert_close, numbers, run_layer, save, seed_weights

X = numbers(2, 4)


@pytest.fixture(scope="module")
def chain():
    layers = [L.Dense(3, name="first"), L.BatchNormalization(name="norm"), L.Dense(2, name="last")]
    return seed_weights(keras.Sequential([keras.Input((4,), name="x"), *layers]))


def test_nested_models_with_shared_and_frozen_layers(tmp_path):
    shared = L.Dense(4)
    inner = keras.Sequential(
        [keras.Input((4,)), L.BatchNormalization(), L.Dense(4, trainable=False), L.Dense(4)]
    )
    x = keras.Input((4,))
    hidden = L.BatchNormalization()(shared(shared(x)))
    tower = keras.Model(x, {"z": inner(hidden), "a": L.Dense(4)(hidden)})
    a, b = keras.Input((4,)), keras.Input((4,))
    left, right = tower(a), tower(b)
    model = seed_weights(keras.Model([a, b], [shared(L.Subtract()([left["z"], right["a"]])), right["z"]]))
    assert_agrees(model, [X, numbers(2, 4, seed=1)], tmp_path)


@pytest.mark.parametrize("ending", FORMATS)
def test_dictionary_keys_name_inputs_and_outputs(ending, tmp_path):
    inputs = {"b": keras.Input((4,), name="b"), "a": keras.Input((4,), name="a")}
    model = keras.Model(inputs, {"z": L.Dense(2)(inputs["a"]), "y": L.Dense(2)(inputs["b"])})
    feeds = {"a": X, "b": -X}
    outputs = thaw.load(save(model, tmp_path, ending)).run(feeds)
    assert sorted(outputs) == ["y", "z"]
    for name, expected in model(feeds).items():
        assert_close(outputs[name], expected)


def test_a_declared_batch_size_does_not_bind(tmp_path):
    model = keras.Sequential([keras.Input(batch_shape=(1, 4)), L.Dense(2)])
    assert_agrees(model, [X], tmp_path)


def test_the_calls_of_a_shared_layer_are_numbered(tmp_path):
    x, shared = keras.Input((4,)), L.Dense(4, name="shared")
    once = shared(x)
    loaded = thaw.load(save(keras.Model(x, [once, shared(once)]), tmp_path, "keras"))
    assert [spec.name for spec in loaded.outputs] == ["shared", "shared:1"]


@pytest.mark.parametrize("ending", ["weights.h5", *FORMATS])
def test_json_takes_weights_from_any_file(chain, ending, tmp_path):
    (tmp_path / "model.json").write_text("\ufeff" + chain.to_json(indent=1).replace("\n", "\r\n"))
    weights = tmp_path / f"model.{ending}"
    chain.save_weights(weights) if ending == "weights.h5" else save(chain, tmp_path, ending)
    assert_close(thaw.load(tmp_path / "model.json", weights=weights).run(X)["last"], chain(X))


def test_json_alone_asks_for_weights(chain, tmp_path):
    (tmp_path / "model.json").write_text(chain.to_json())
    with pytest.raises(thaw.InputError, match="--weights"):
        thaw.load(tmp_path / "model.json")


def test_an_unpacked_archive_is_a_model(chain, tmp_path):
    chain.save(tmp_path / "folder", zipped=False)
    assert_close(thaw.load(tmp_path / "folder").run(X)["last"], chain(X))


def test_a_model_is_cut_at_layers(chain, tmp_path):
    path = save(chain, tmp_path, "keras")
    first, norm, _ = chain.layers
    assert_close(thaw.load(path, outputs=["first:0"]).run(X)["first"], first(X))
    middle = thaw.load(path, inputs=["first"], outputs=["norm"], shape={"first": (2, 3)})
    assert [(spec.name, spec.shape) for spec in middle.inputs] == [("first", (2, 3))]
    assert_close(middle.run(numbers(2, 3))["norm"], norm(numbers(2, 3)))
    assert_close(thaw.load(path, set={"x": 2}).run()["last"], chain(np.full((1, 4), 2, np.float32)))
    with pytest.raises(thaw.InputError, match="did you mean 'norm'"):
        thaw.load(path, outputs=["nrom"])


class Dense(L.Layer):
    """Not Keras's, in spite of its name."""

    def call(self, x):
        return -x


def test_code_is_refused_all_at_once_and_can_be_cut_off(tmp_path):
    layers = [
        L.Lambda(lambda x: 2 * x, name="twice"),
        L.ReLU(name="relu"),
        Dense(name="own"),
        L.ReLU(name="y"),
    ]
    path = save(keras.Sequential([keras.Input((4,)), *layers]), tmp_path, "keras")
    with pytest.raises(thaw.UnsupportedError, match=r"(?s)Lambda at 'twice'.*Dense at 'own'.*model\.export"):
        thaw.load(path)
    assert_close(thaw.load(path, inputs=["twice"], outputs=["relu"]).run(X)["relu"], np.maximum(X, 0))


def test_random_answers_are_refused(tmp_path):
    x = keras.Input((4,))
    with pytest.raises(thaw.UnsupportedError, match="training=True"):
        thaw.load(save(keras.Model(x, L.Dropout(0.5)(x, training=True)), tmp_path, "h5"))


def test_threads_load_while_h5py_has_the_file_open(chain, tmp_path):
    path = save(chain, tmp_path, "h5")
    with h5py.File(path) as file, ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: thaw.load(path, threads=1).run(X)["last"], range(16)))
        assert "model_weights" in file
    for answer in answers:
        assert_close(answer, chain(X))


def virtual(group, name, other):
    layout = h5py.VirtualLayout((4, 3), "f4")
    layout[:] = h5py.VirtualSource(other, "kernel", (4, 3))
    group.create_virtual_dataset(name, layout)


BAD_KERNELS = {
    r"'kernel' should have the shape \[4, 3\].*\[3, 4\]": lambda g, n, _: g.create_dataset(
        n, data=numbers(3, 4)
    ),
    "external or symbolic link": lambda g, n, other: g.__setitem__(n, h5py.ExternalLink(other, "kernel")),
    "stored in another file": lambda g, n, other: g.create_dataset(
        n, (4, 3), "f4", external=[(other, 0, 48)]
    ),
    "in another file": virtual,
    "HDF5 filter": lambda g, n, _: g.create_dataset(n, data=np.ones((4, 3), "f4"), compression="lzf"),
    "does not hold that much": lambda g, n, _: g.create_dataset(n, (1 << 20, 1 << 20), "f4", chunks=(4, 4)),
    "lacks": lambda *_: None,
}


def with_kernel(chain, folder, write):
    other = folder / "other.h5"
    with h5py.File(other, "w") as file:
        file["kernel"] = numbers(4, 3)
    path = save(chain, folder, "h5")
    with h5py.File(path, "r+") as file:
        group = file["model_weights/first"]
        name = group.attrs["weight_names"][0]
        del group[name]
        write(group, name, str(other))
    return path


@pytest.mark.parametrize("message", BAD_KERNELS)
def test_a_bad_weight_is_named(chain, message, tmp_path, capfd):
    path = with_kernel(chain, tmp_path, BAD_KERNELS[message])
    capfd.readouterr()
    with pytest.raises(thaw.Error, match=f"'first'.*{message}"):
        thaw.load(path)
    assert capfd.readouterr().err == ""


def test_weights_may_be_compressed_and_big_endian(chain, tmp_path):
    kernel = chain.layers[0].kernel.numpy().astype(">f4")
    path = with_kernel(chain, tmp_path, lambda g, n, _: g.create_dataset(n, data=kernel, compression="gzip"))
    assert_close(thaw.load(path).run(X)["last"], chain(X))


@pytest.mark.parametrize("ending", FORMATS)
def test_a_file_that_is_cut_short_says_so(chain, ending, tmp_path):
    path = save(chain, tmp_path, ending)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(thaw.InputError, match="cut short"):
        thaw.load(path)


@pytest.mark.parametrize("offset", [14, 16, 26, 31])
def test_a_damaged_heap_of_strings_says_so(chain, offset, tmp_path):
    path = save(chain, tmp_path, "h5")
    content = bytearray(path.read_bytes())
    content[content.index(b"GCOL") + offset] ^= 0xF0
    path.write_bytes(content)
    with pytest.raises(thaw.InputError, match="damaged"):
        thaw.load(path)


def test_expansion_and_nesting_are_limited(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", bytes(65 << 20))
    with pytest.raises(thaw.InputError, match="unpacks to more than"):
        thaw.load(tmp_path / "big.keras")
    (tmp_path / "deep.json").write_text('{"class_name": ' + "[" * 100_000)
    with pytest.raises(thaw.InputError, match="nested more than"):
        thaw.load(tmp_path / "deep.json")


def containers(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys:
        if not str(key).endswith(("initializer", "regularizer", "constraint")):
            yield value, key
            yield from containers(value[key])


def test_a_damaged_config_is_an_error_of_the_file(tmp_path):
    x = keras.Input((4, 4, 2))
    layers = [L.Conv2D(2, 2), L.BatchNormalization(), L.GroupNormalization(2), L.Conv2DTranspose(2, 2)]
    layers += [L.UpSampling2D(), L.Cropping2D(1), L.MaxPooling2D(), L.Reshape((-1, 2))]
    y = keras.Sequential([*layers, L.TimeDistributed(L.Dense(2))])(x)
    model = keras.Model(x, L.Dot(1)([y, L.PReLU()(y)]))
    weights, text = save(model, tmp_path, "keras"), model.to_json()
    random = np.random.default_rng(0)
    values = [None, 0, -1, -7, 3, 1 << 40, 0.5, True, "", "x", [], [0], [[]], [-1, -1], {}]
    faults = []
    for _ in range(300):
        config = json.loads(text)
        places = list(containers(config))
        holder, key = places[random.integers(len(places))]
        holder[key] = values[random.integers(len(values))]
        (tmp_path / "model.json").write_text(json.dumps(config))
        try:
            thaw.load(tmp_path / "model.json", weights=weights, threads=1)
        except thaw.Error as error:
            faults.append(type(error))
    assert set(faults) == {thaw.InputError, thaw.UnsupportedError}


def test_a_cycle_is_an_error(tmp_path):
    layers = [
        {"name": "x", "class_name": "InputLayer", "config": {"batch_input_shape": [None, 4]}},
        {"name": "y", "class_name": "Add", "config": {}, "inbound_nodes": [[["x", 0, 0], ["y", 0, 0]]]},
    ]
    config = {"layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]}
    (tmp_path / "model.json").write_text(json.dumps({"class_name": "Model", "config": config}))
    with pytest.raises(thaw.InputError, match="depends on itself"):
        thaw.load(tmp_path / "model.json")


def test_an_inner_model_converts_to_the_type_of_its_input(tmp_path):
    whole, x = keras.Input((4,), dtype="int32"), keras.Input((4,))
    inner = keras.Model(whole, L.Dense(2)(whole))
    assert_agrees(seed_weights(keras.Model(x, inner(x))), [3 * X], tmp_path)


@pytest.mark.parametrize("name", ["metadata.json", "model.weights.h5"])
def test_links_in_a_folder_are_not_followed(name, chain, tmp_path):
    folder = tmp_path / "model"
    chain.save(folder, zipped=False)
    (folder / name).symlink_to((folder / name).rename(tmp_path / name))
    with pytest.raises(thaw.Error, match="symbolic link"):
        thaw.load(folder)


def test_json_without_a_version_has_that_of_its_weights(tmp_path):
    config, kernel = {"filters": 2, "kernel_size": [1], "use_bias": False}, numbers(1, 4, 2)
    run_layer(tmp_path, "Conv1D", config, [X[None]], [kernel])
    with h5py.File(tmp_path / "model.h5") as file:
        (tmp_path / "model.json").write_text(file.attrs["model_config"])
    model = thaw.load(tmp_path / "model.json", weights=tmp_path / "model.h5")
    assert_close(model.run({"x0": X[None]})["y"], X[None] @ kernel[0])


def test_an_activation_with_weights_in_an_inner_model(tmp_path):
    inner = keras.Sequential([keras.Input((4,)), L.Dense(4, activation=L.PReLU()), L.BatchNormalization()])
    assert_agrees(seed_weights(keras.Sequential([keras.Input((4,)), inner])), [X], tmp_path)


def test_keras_2_does_not_save_that_a_model_is_frozen(tmp_path):
    def sequence(*layers):
        return {"class_name": "Sequential", "config": {"layers": list(layers)}}

    def dense(name):
        return {"class_name": "Dense", "config": {"name": name, "units": 4, "use_bias": False}}

    first, second = numbers(2, 4, 4)
    config = sequence(sequence(dense("frozen")), dense("trained"))["config"]
    run_layer(tmp_path, "Sequential", config, [X], [first, second])
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        group = file["model_weights/y"]
        group["frozen/kernel:0"], group["trained/kernel:0"] = first, second
        group.attrs["weight_names"] = np.array([b"trained/kernel:0", b"frozen/kernel:0"])
    assert_close(thaw.load(tmp_path / "model.h5").run({"x0": X})["y"], X @ first @ second)


def test_a_layer_shared_between_the_depths_of_an_inner_model(tmp_path):
    shared, x = L.Dense(4), keras.Input((4,))
    innermost = keras.Sequential([keras.Input((4,)), shared, L.BatchNormalization()])
    inner = keras.Model(x, shared(innermost(x)))
    assert_agrees(seed_weights(keras.Sequential([keras.Input((4,)), inner])), [X], tmp_path)


@pytest.mark.filterwarnings("ignore:.*with a mask attached")
def test_spectral_normalization_keeps_a_mask(tmp_path):
    layers = [L.Masking(), L.SpectralNormalization(L.Dense(2)), L.GlobalAveragePooling1D()]
    model = seed_weights(keras.Sequential([keras.Input((3, 4)), *layers]))
    assert_agrees(model, [np.stack([X, 0 * X, X + 1], 1)], tmp_path)
