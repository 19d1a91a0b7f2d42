"""The wheel that `make wheel` has left in dist/, and installing from the repository."""

import platform
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from as_user import (
    CHECKOUT,
    EXAMPLES,
    LABELS,
    MEGABYTE,
    MODEL,
    PICTURE,
    assert_lists_the_detections,
    detections,
    expected_detections,
    run,
)

FROM_DIST = ["--no-index", "--no-deps", "--find-links", CHECKOUT / "dist", "thaw-engine"]
# Each has a line in NOTICE.
BUNDLED = "absl bz2 farmhash fmt hwy icu isal jpeg leveldb png protobuf pugixml re2 snappy xxhash zip"
STAND_INS = ("libcrypto",)  # with none of their namesakes' code
CUDA_MODULE = "libthaw-cuda.so"
NEIGHBOURS = ["thaw", "tensorflow", "onnxruntime", "h5py"]
# Each comes first and last, and every two come in either order.
ORDERS = [NEIGHBOURS[first:] + NEIGHBOURS[:first] for first in range(len(NEIGHBOURS))]


def pip(*words, **variables):
    return run(sys.executable, "-m", "pip", "--disable-pip-version-check", *words, **variables)


def environment_with(requirement, folder, **variables):
    """The programs' folder of a new virtual environment."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip("--python", folder / "bin/python", "install", "--no-compile", requirement, **variables)
    return folder / "bin"


def check_demo(programs, folder):
    assert detections(programs / "thaw", drawing=folder / "drawn.png") == expected_detections()
    assert (folder / "drawn.png").read_bytes().startswith(b"\x89PNG")
    example = [EXAMPLES / "python/detect.py", MODEL, LABELS, PICTURE, folder / "demo.thaw"]
    assert_lists_the_detections(run(programs / "python", *example))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The one that pip chooses for this Python."""
    folder = tmp_path_factory.mktemp("wheel")
    pip("download", "--dest", folder, *FROM_DIST)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return environment_with(wheel, tmp_path_factory.mktemp("environment"))


@pytest.fixture(scope="module")
def site_packages(programs):
    return next(programs.parent.glob("lib/*/site-packages"))


def test_the_wheel_is_small_and_whole(wheel):
    assert wheel.stat().st_size < 20 * MEGABYTE
    assert "manylinux" in wheel.name
    files = {Path(file.filename).name: file.file_size for file in zipfile.ZipFile(wheel).infolist()}
    assert {"py.typed", "_thaw.pyi", "LICENSE", "NOTICE", "libeigen3-dev"} <= set(files)
    assert {"trt_convert.py", "engine_op.c", "thaw_c.h"} <= set(files)
    for name, size in files.items():
        if name.startswith(STAND_INS):
            assert size < 50_000
        elif name.startswith("lib") and ".so" in name and name != CUDA_MODULE:
            assert name.removeprefix("lib").startswith(tuple(BUNDLED.split())), f"check the licence of {name}"


def test_the_wheel_needs_only_numpy(site_packages):
    assert {path.name.split("-")[0] for path in site_packages.glob("*.dist-info")} == {"numpy", "thaw_engine"}
    loaded = run("ldd", next(site_packages.glob("thaw/_thaw.*.so"))).splitlines()
    outside = {line.split(".")[0].strip() for line in loaded if "=>" in line and "engine.libs" not in line}
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++", "libz"}


def test_the_wheel_looks_for_nvidias_packages_beside_it(site_packages):
    if not (CHECKOUT / "build" / CUDA_MODULE).exists():
        pytest.skip("built without CUDA")
    module = site_packages / "thaw" / CUDA_MODULE
    assert "not found" not in run("ldd", module)
    assert "$ORIGIN/../nvidia/cudnn/lib:$ORIGIN/../nvidia/cu" in run("readelf", "--dynamic", module)


def test_the_wheel_runs_the_demo(programs, tmp_path):
    check_demo(programs, tmp_path)


def test_the_wheel_exports_the_c_api(programs):
    code = """
import ctypes, thaw
version = ctypes.CDLL(thaw._thaw.__file__).thaw_version
version.restype = ctypes.c_char_p
print(version().decode(), thaw.__version__)
"""
    through_c, through_python = run(programs / "python", "-c", code).split()
    assert through_c == through_python


def test_the_command_fails_and_stops_like_the_native_one(programs):
    assert "absent.pb" in run(programs / "thaw", "run", "absent.pb", status=2)
    # A shell starts its background jobs with SIGINT ignored.
    command = ["env", "--default-signal=INT", programs / "thaw", "bench", MODEL, PICTURE, "--seconds", "60"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()  # the recipe, so the model is loaded
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()


def test_an_archive_with_a_password_is_an_error_without_openssl(programs, tmp_path):
    path = tmp_path / "feed.npz"
    np.savez(path, picture=np.zeros((1, 64, 64, 3), np.float32))
    archive = bytearray(path.read_bytes())
    for flags in (6, archive.rindex(b"PK\x01\x02") + 8):
        archive[flags] |= 1
    path.write_bytes(archive)
    assert "password" in run(programs / "thaw", "run", MODEL, path, status=2).lower()


def test_the_trimmed_unicode_data_has_the_encodings(programs, tmp_path):
    (tmp_path / "model.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
        node { name: "y" op: "UnicodeTranscode" input: "x"
               attr { key: "input_encoding" value { s: "Shift_JIS" } }
               attr { key: "output_encoding" value { s: "UTF-8" } } }""")
    code = "import sys, thaw; print(thaw.load(sys.argv[1]).run(['雪解け'.encode('sjis')])['y'][0].decode())"
    assert run(programs / "python", "-X", "utf8", "-c", code, tmp_path / "model.pbtxt") == "雪解け\n"


@pytest.mark.slow
@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_the_wheel_shares_a_process(site_packages, order, tmp_path):
    script = Path(__file__).with_name("neighbours.py")
    for name in ("thaw", "thaw_engine.libs"):
        (tmp_path / name).symlink_to(site_packages / name)
    assert str(tmp_path) in run(sys.executable, script, MODEL, *order, PYTHONPATH=tmp_path)


@pytest.mark.slow
def test_the_wheel_agrees_with_tensorflow_on_text(site_packages):
    search = f"pythonpath={site_packages} {CHECKOUT / 'tests/python'}"
    run(sys.executable, "-m", "pytest", "-o", search, CHECKOUT / "tests/python/ops", "-k", "strings or text")


@pytest.mark.slow
def test_pip_installs_the_last_commit_from_git(tmp_path):
    programs = environment_with(f"git+{CHECKOUT.as_uri()}", tmp_path / "environment", CXX="c++")
    check_demo(programs, tmp_path)


@pytest.mark.slow
def test_the_wheel_runs_the_demo_in_a_bare_debian(wheel, tmp_path):
    """Needs root, and that Debian's Python can use the wheel."""
    root = tmp_path / "root"
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    run("debootstrap", "--variant=minbase", "--include=python3", release, root)
    shutil.copytree(MODEL.parent, root / "demo")
    shutil.copy(EXAMPLES / "python/detect.py", root / "demo")
    pip("download", "--dest", root / "wheels", wheel, "pip")

    # pip runs from its own wheel, so that the root gains nothing but Thaw and numpy.
    installer = f"/wheels/{next(root.glob('wheels/pip-*')).name}/pip"
    inside = ["chroot", root, "env", "--ignore-environment", "PATH=/usr/local/bin:/usr/bin"]
    options = ["--break-system-packages", "--no-index", "--find-links=/wheels"]
    run(*inside, "python3", installer, "install", *options, "thaw-engine")

    demo = Path("/demo")
    assert detections(*inside, "thaw", folder=demo, drawing="/drawn.png") == expected_detections()
    assert (root / "drawn.png").read_bytes().startswith(b"\x89PNG")
    example = [demo / name for name in ("detect.py", MODEL.name, LABELS.name, PICTURE.name, "demo.thaw")]
    assert_lists_the_detections(run(*inside, "python3", *example))
    shutil.rmtree(root)
