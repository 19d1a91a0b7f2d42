"""The forms that the HDF5 library may give a file, as h5py writes them."""

import json

import h5py
import numpy as np
import pytest
import thaw

VERSIONS = ["earliest", "v108", "latest"]
SHAPE = (5, 7, 40)
STORAGES = {
    "contiguous": {},
    "one chunk": {"chunks": SHAPE},
    "one packed chunk": {"chunks": SHAPE, "compression": "gzip"},
    "chunks over the edges": {"chunks": (2, 3, 16)},
    "every filter": {"chunks": (2, 3, 16), "compression": "gzip", "shuffle": True, "fletcher32": True},
    "many chunks": {"chunks": (1, 1, 1)},
    "many packed chunks": {"chunks": (1, 1, 1), "compression": "gzip"},
    "room to grow": {"chunks": (2, 3, 16), "maxshape": (9, 20, 70)},
    "compact": lambda settings: settings.set_layout(h5py.h5d.COMPACT),
    "allocated early": lambda settings: (
        settings.set_chunk((2, 3, 16)),
        settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY),
    ),
}
WEIGHT = np.random.default_rng(0).integers(0, 100, SHAPE).astype("f4")


def write(path, version, fill, padding=0, track_order=False):
    """A model that gives its input times its only weight, which `fill` puts in a group."""
    layer = {"name": "y", "class_name": "PReLU", "config": {"name": "y", "batch_input_shape": [None, *SHAPE]}}
    config = {"class_name": "Sequential", "config": {"layers": [layer]}}
    with h5py.File(path, "w", libver=(version, "latest"), track_order=track_order) as file:
        file.attrs["model_config"] = np.bytes_(json.dumps(config) + " " * padding)
        file.attrs["keras_version"], file.attrs["layer_names"] = "2.2.4", ["y"]
        group = file.create_group("y", track_order=track_order)
        group.attrs["weight_names"] = np.array([b"alpha"])
        fill(group)
    return path


def weight_in(path):
    return thaw.load(path, threads=1).run(-np.ones((1, *SHAPE), "f4"))["y"][0] * -1


def stored(storage, array=WEIGHT):
    if callable(storage):
        storage(settings := h5py.h5p.create(h5py.h5p.DATASET_CREATE))
        storage = {"dcpl": settings}
    return lambda group: group.create_dataset("alpha", data=array, **storage)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(version, storage, tmp_path):
    path = write(tmp_path / "model.h5", version, stored(STORAGES[storage]))
    np.testing.assert_array_equal(weight_in(path), WEIGHT)


@pytest.mark.parametrize("dtype", ["<f2", ">f2", ">f4", "<f8", ">f8", "i1", "u1", ">i2", ">u4", "<i8"])
def test_every_number_type(dtype, tmp_path):
    path = write(tmp_path / "model.h5", "earliest", stored({}, WEIGHT.astype(dtype)))
    np.testing.assert_array_equal(weight_in(path), WEIGHT)


@pytest.mark.parametrize(
    ("version", "track_order"), [("earliest", False), ("earliest", True), ("latest", False)]
)
@pytest.mark.parametrize("count", [3, 20, 1500])
def test_any_number_of_links_and_attributes(version, track_order, count, tmp_path):
    def fill(group):
        # Long names, so that the heaps get tables within tables.
        names = [f"{i:400}" for i in range(count)]
        weight = group.create_dataset(names[-1], data=WEIGHT)
        for name in names[:-1]:
            group[name] = group
        # h5py takes seconds to put as many in a header of the oldest format.
        for name in names[: 20 if version == "earliest" and not track_order else count]:
            group.attrs[name] = 0
        group.attrs["weight_names"] = [weight.name.split("/")[-1]]

    path = write(tmp_path / "model.h5", version, fill, track_order=track_order)
    np.testing.assert_array_equal(weight_in(path), WEIGHT)


def test_an_attribute_too_large_for_a_header(tmp_path):
    path = write(tmp_path / "model.h5", "latest", stored({}), padding=100_000)
    np.testing.assert_array_equal(weight_in(path), WEIGHT)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_chunk_that_was_never_written_is_an_error(version, tmp_path):
    def fill(group):
        group.create_dataset("alpha", SHAPE, "f4", chunks=(1, 1, 1))[:4] = WEIGHT[:4]

    with pytest.raises(thaw.InputError, match="does not hold that much"):
        thaw.load(write(tmp_path / "model.h5", version, fill))


def test_the_checksum_of_a_chunk_is_tested(tmp_path):
    path = write(tmp_path / "model.h5", "earliest", stored({"chunks": SHAPE, "fletcher32": True}))
    content = bytearray(path.read_bytes())
    content[content.index(WEIGHT.tobytes()) + 9] ^= 1
    path.write_bytes(content)
    with pytest.raises(thaw.InputError, match="damaged"):
        thaw.load(path)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_symbolic_link_is_not_followed(version, tmp_path):
    def fill(group):
        group["real"], group["alpha"] = WEIGHT, h5py.SoftLink("real")

    with pytest.raises(thaw.InputError, match="'y/alpha' is an external or symbolic link"):
        thaw.load(write(tmp_path / "model.h5", version, fill))


def test_a_tree_that_contains_itself_is_an_error(tmp_path):
    path = write(tmp_path / "model.h5", "earliest", stored({}))
    content = bytearray(path.read_bytes())
    tree = content.index(b"TREE")
    content[tree + 5] = 1  # its level, so that its first child is a tree too
    content[tree + 32 : tree + 40] = tree.to_bytes(8, "little")
    path.write_bytes(content)
    with pytest.raises(thaw.InputError, match="damaged"):
        thaw.load(path)
