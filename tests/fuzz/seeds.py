"""A pytest plugin that keeps the small models that the tests run, and their feeds, as seeds for fuzzing.

PYTHONPATH=tests/fuzz pytest -p seeds --seeds FOLDER

Each target gets a folder of bundles, as bundle.h describes them.
"""

import contextlib
import hashlib
import io
import itertools
import json
import os
import sys
import tempfile
import wave
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import thaw
from PIL import Image, PngImagePlugin

LARGEST = 48 << 10
SERVED = "/v1/models/default"
DATA = Path(__file__).parents[1] / "data"
EXAMPLE = (
    b"\n1\n\x0c\n\x01a\x12\x07\x1a\x05\n\x03\x01\x02\x03\n\x0d\n\x01b\x12\x08\x12\x06\n\x04\0\0\x80?"
    b"\n\x12\n\x01c\x12\x0d\n\x0b\n\x04text\n\x03two"
)

LABELS = [
    b"cat\ndog\nbird\n",
    b'\xef\xbb\xbfname,id\r\ncat,0\r\n"dog, ""old""",2\r\n',
    b"id;colour;label\n0;red;cat\n1.0;blue;dog\n",
    b"0 cat\n1 dog\n",
    b'["cat", "dog", "bird"]',
    b'{"0": ["n01", "cat"], "dog": 1}',
    b"# pets\nitem {\n  id: 1\n  name: 'cat'\n  display_name: \"Cat\"\n}\n",
]
ANCHORS = b"[anchor_parameters]\nsizes = 32 64\nstrides: [8, 16] # two\nratios = 0.5 1\nscales = 1 1.2\n"


def keep(folder, target, parts):
    bundle = b"".join(b"%d %s\n%s\n" % (len(part), name.encode(), part) for name, part in parts.items())
    if len(bundle) <= LARGEST:
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / target / hashlib.sha1(bundle).hexdigest()).write_bytes(bundle)


def written(write, *arguments, **keywords):
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


def with_first(parts, is_first):
    return dict(sorted(parts.items(), key=lambda part: not is_first(part[0])))


def files_of(model, weights):
    """The files that a model may read, by their names in its folder, and the options that name them."""
    root = model if model.is_dir() else model.parent
    content = b"" if model.is_dir() else model.read_bytes()
    stems = tuple(path.name.split(".")[0] for path in (model, weights) if path)
    files = [
        file
        for file in sorted(root.rglob("*") if model.is_dir() else root.iterdir(), key=lambda f: f != model)
        if file.is_file() and (model.is_dir() or file.name.startswith(stems) or file.name.encode() in content)
    ]
    if sum(file.stat().st_size for file in files) > LARGEST:
        return {}
    parts = {str(file.relative_to(root)): file.read_bytes() for file in files}
    parts["--model"] = os.fsencode(model.relative_to(root))
    if weights:
        parts["--weights"] = os.fsencode(weights.relative_to(root))
    return parts


def as_npy(feed):
    array = np.asarray(feed)
    return written(np.save, array.astype("S") if array.dtype.kind == "O" else array, allow_pickle=False)


def keep_keras(folder, name, parts):
    keep(folder, "keras", parts)
    # In a file of its own, the JSON can change its length.
    if name.endswith(".h5") and "--weights" not in parts:
        with h5py.File(io.BytesIO(parts[name])) as file:
            config = json.dumps(json.loads(file.attrs["model_config"])).encode()
        options = {"--model": b"model.json", "--weights": name.encode()}
        keep(folder, "keras", {"model.json": config, **parts, **options})


def keep_model(folder, parts):
    name = next(iter(parts))
    if any(part.startswith("saved_model.pb") for part in parts):
        keep(folder, "saved_model", with_first(parts, lambda part: part.startswith("saved_model.pb")))
    elif name.endswith((".keras", ".h5", ".json")):
        keep_keras(folder, name, parts)
    else:
        targets = {".onnx": "onnx", ".xml": "openvino", ".thaw": "plan"}
        keep(folder, targets.get(Path(name).suffix, "graph_def"), parts)
    tables = [
        part for part, content in parts.items() if content.endswith(b"\x57\xfb\x80\x8b\x24\x75\x47\xdb")
    ]
    if tables:
        keep(folder, "checkpoint", with_first(parts, tables.__contains__))


def keep_string_feeds(folder, parts, feeds):
    """Models that decode their feed, with that feed's first string as the part to change."""
    for name, feed in feeds.items():
        array = np.asarray(feed)
        if array.dtype.kind in "OS" and array.size and isinstance(first := array.flat[0], bytes):
            others = {key: part for key, part in parts.items() if key != f"={name}"}
            if first.startswith(b"RIFF"):
                keep(folder, "wav", {f"={name}": bytes(first), **others})
            elif b"Example" in next(iter(parts.values())):
                keep(folder, "example", {f"={name}": bytes(first), **others})


def keep_run(folder, model, files, feeds):
    named = feeds if isinstance(feeds, dict) else {} if feeds is None else {model.inputs[0].name: feeds}
    arrays = {f"={name}": as_npy(feed) for name, feed in named.items()}
    keep_model(folder, files | arrays)
    keep_string_feeds(folder, files | arrays, named)
    with tempfile.TemporaryDirectory() as scratch:
        model.save(plan := Path(scratch, "model.thaw"))
        keep(folder, "plan", {plan.name: plan.read_bytes(), "--model": b"model.thaw", **arrays})


def write_wav(file, channels):
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, 2, 16000, 0, "NONE", ""))
        writer.writeframes(bytes(range(48)))


def write_zip(file, member):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", member)


def keep_pictures(folder):
    pixels = np.random.default_rng(0).integers(256, size=(11, 18, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x112] = 6  # the orientation
    notes = PngImagePlugin.PngInfo()
    for packs in False, True:
        notes.add_text("Title", "noise", zip=packs)
        notes.add_itxt("Author", "nobody", zip=packs)
    forms = {
        "JPEG": (["L", "RGB", "CMYK"], [{"exif": exif}, {"progressive": True}, {"subsampling": 0}]),
        "PNG": (["1", "L", "LA", "P", "RGB", "RGBA"], [{"pnginfo": notes}, {"exif": exif}]),
        "BMP": (["L", "RGB", "RGBA"], [{}]),
    }
    for kind, (modes, settings) in forms.items():
        for mode, options in itertools.product(modes, settings):
            picture = Image.fromarray(pixels).convert(mode)
            keep(folder, "picture", {"picture": written(picture.save, kind, **options)})
    deep = Image.fromarray(pixels[..., 0] * np.uint16(257))
    keep(folder, "picture", {"picture": written(deep.save, "PNG", transparency=0)})
    keep(folder, "picture", {"frames": b"P6 2 1 255\nabcdefP6\n# wide\n1 1\n1000\n\0a\1b\2c"})


def keep_data(folder):
    keep_pictures(folder)
    for labels in LABELS:
        keep(folder, "labels", {"labels": labels})
    keep(folder, "labels", {"anchors": ANCHORS})
    for dtype in ["<f4", ">f8", "<f2", "i1", ">i4", "<u8", "?", "<c8", ">c16", "S3", "<U3", ">U2"]:
        array = np.arange(6).reshape(2, 3).astype(dtype)
        for form in (array, array.T, array[0, 0], array[:0]):
            keep(folder, "npy", {"array": as_npy(form)})
        keep(folder, "npy", {"array": written(np.lib.format.write_array, array, (3, 0))})
        keep(folder, "npy", {"array": written(np.savez, a=array, b=array.T)})
        keep(folder, "npy", {"array": written(write_zip, as_npy(array))})
    for channels in (1, 2, 3):
        keep(folder, "wav", {"sound": written(write_wav, channels)})
    keep(folder, "example", {"example": EXAMPLE})
    keep(folder, "example", {"examples": b'{"a": [1, 2], "b": 0.5, "c": ["text"]}\n{"a": 3}\n'})
    keep(folder, "plan", {"model.thaw": (DATA / "plans/format1.thaw").read_bytes(), "--model": b"model.thaw"})


def keep_request(folder, server, target, body, headers, method):
    paths = [Path(word.removeprefix("--model_base_path=")) for word in server.process.args[2:]]
    model = next(filter(Path.exists, paths), None)
    if model and (files := files_of(model.absolute(), None)):
        target = (target if target.startswith("/") else server.path + target).replace(server.path, SERVED)
        fields = {"Host": "localhost", **(headers or {})}
        lines = [method or ("GET" if body is None else "POST"), target, *map(str, sum(fields.items(), ()))]
        keep(folder, "request", {"body": body or b"", "request": "\n".join(lines).encode(), **files})


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True)


def pytest_sessionstart(session):
    keep_data(session.config.getoption("seeds"))


@pytest.fixture(autouse=True)
def keep_what_runs(monkeypatch, pytestconfig):
    folder = pytestconfig.rootpath / pytestconfig.getoption("seeds")
    load, run, loaded = thaw.load, thaw.Model.run, {}

    def load_and_note(path, **options):
        model = load(path, **options)
        if isinstance(path, str | Path):
            weights = options.get("weights")
            with contextlib.suppress(OSError, ValueError):  # not a file, or with weights in another folder
                loaded[id(model)] = files_of(Path(path).absolute(), weights and Path(weights).absolute())
        return model

    def run_and_keep(model, feeds=None, *arguments, **options):
        results = run(model, feeds, *arguments, **options)
        if files := loaded.pop(id(model), None):
            with contextlib.suppress(thaw.Error, KeyError, ValueError):
                keep_run(folder, model, files, feeds)
        return results

    def send_and_keep(server, target, body=None, headers=None, method=None):
        if isinstance(content := servers.encoded(body), bytes | None):
            with contextlib.suppress(OSError):  # the test is changing the model's files
                keep_request(folder, server, target, content, headers, method)
        return send(server, target, body, headers, method)

    if servers := sys.modules.get("servers"):
        send = servers.Server.send
        monkeypatch.setattr(servers.Server, "send", send_and_keep)
    monkeypatch.setattr(thaw, "load", load_and_note)
    monkeypatch.setattr(thaw.Model, "run", run_and_keep)
