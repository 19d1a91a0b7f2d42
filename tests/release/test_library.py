"""What `cmake --install` gives, and the examples that are built against it."""

import re
import shutil

import numpy as np
import pytest
import thaw
from as_user import (
    BUILT_COMMAND,
    CHECKOUT,
    EXAMPLES,
    MEGABYTE,
    MODEL,
    PICTURE,
    assert_lists_the_detections,
    detections,
    expected_detections,
    run,
)

IMPORTERS_LIBRARIES = re.compile("leveldb|isal|pugixml|onnx", re.IGNORECASE)


def install(build, folder):
    """Moves the files afterwards, as nothing in them may depend on where they were put."""
    run("cmake", "--install", build, "--strip", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def library(prefix, name):
    (path,) = prefix.glob(f"lib*/**/lib{name}.so")
    return path


def build_example(name, prefix, folder):
    source = shutil.copytree(EXAMPLES / name, folder / name)
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror -fvisibility=hidden"
    run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", flags, CMAKE_PREFIX_PATH=prefix)
    run("cmake", "--build", source / "build")
    return source / "build"


def check_c_example(prefix, name, model, folder):
    libraries = library(prefix, name).parent
    flags = run("pkg-config", "--cflags", "--libs", name, PKG_CONFIG_PATH=libraries / "pkgconfig").split()
    run("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", EXAMPLES / "c/run.c", "-o", folder / "run", *flags)
    printed = dict(map(str.split, run(folder / "run", model, LD_LIBRARY_PATH=libraries).splitlines()))
    expected = thaw.load(MODEL).run(np.full((1, 64, 64, 3), 0.5, np.float32))
    assert {key: float(text) for key, text in printed.items()} == pytest.approx(
        {key: array.flat[0] for key, array in expected.items()}, rel=1e-5
    )
    assert "absent.thaw" in run(folder / "run", "absent.thaw", status=2, LD_LIBRARY_PATH=libraries)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(CHECKOUT / "build", tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "demo.thaw"
    run(BUILT_COMMAND, "convert", MODEL, "-o", path, "--no-check")
    return path


def test_the_installed_command_runs_the_demo(prefix):
    assert detections(prefix / "bin/thaw") == expected_detections()


def test_a_cmake_project_links_either_library(prefix, plan, tmp_path):
    programs = build_example("cpp", prefix, tmp_path)
    assert_lists_the_detections(run(programs / "detect", MODEL, PICTURE))
    assert_lists_the_detections(run(programs / "detect_with_plan", plan, PICTURE))
    # These statuses come from the exception that the example catches.
    assert "convert it first" in run(programs / "detect_with_plan", MODEL, PICTURE, status=3)
    assert "convert it first" in run(programs / "detect_with_plan", MODEL.parent, PICTURE, status=3)
    for program in ("detect", "detect_with_plan"):
        assert "absent.thaw" in run(programs / program, "absent.thaw", PICTURE, status=2)


def test_a_program_registers_an_op(prefix, tmp_path):
    programs = build_example("custom_op", prefix, tmp_path)
    assert run(programs / "soft_shrink", EXAMPLES / "custom_op/model.pbtxt").split() == ["-5", "0", "0", "1"]


@pytest.mark.parametrize("name", ["thaw", "thaw-runtime"])
def test_a_c_program_links_with_pkg_config(prefix, plan, name, tmp_path):
    check_c_example(prefix, name, MODEL if name == "thaw" else plan, tmp_path)


@pytest.mark.parametrize("name", ["thaw", "thaw-runtime"])
def test_a_library_exports_the_public_api_and_no_more(prefix, name):
    path = library(prefix, name)
    assert f"[lib{name}.so.{thaw.__version__.split('.')[0]}]" in run("readelf", "--dynamic", path)
    exported = run("nm", "-DCj", "--defined-only", "--without-symbol-versions", path).splitlines()
    exported.remove("THAW_0")
    exported.remove("THAW_CXX_" + thaw.__version__.rpartition(".")[0])
    in_c = {symbol for symbol in exported if symbol.startswith("thaw_")}
    assert in_c == set(re.findall(r"\b(thaw_\w+)\(", (prefix / "include/thaw/thaw_c.h").read_text()))
    declared = set(re.findall(r"\w+", (prefix / "include/thaw/thaw.h").read_text()))
    for symbol in set(exported) - in_c:
        names = re.findall(r"\bthaw::([\w:]+)", symbol)
        assert names, symbol
        assert {part for name in names for part in re.findall(r"\w+", name)} <= declared - {"core"}, symbol


def test_the_runtime_only_library_is_small(prefix):
    path = library(prefix, "thaw-runtime")
    assert path.stat().st_size < 5 * MEGABYTE
    assert not IMPORTERS_LIBRARIES.search(run("ldd", path))


@pytest.mark.slow
def test_the_runtime_only_build_seeks_no_importers_library(plan, tmp_path):
    build = CHECKOUT / "build-runtime"  # as deep as build/, for ccache
    shutil.rmtree(build, ignore_errors=True)
    run("cmake", "-S", CHECKOUT, "-B", build, "-G", "Ninja", "-DTHAW_RUNTIME_ONLY=ON")
    found = (build / "CMakeCache.txt").read_text()
    assert not IMPORTERS_LIBRARIES.search(found)
    assert not re.search("CLI11|GTest|Python_|nanobind", found)
    run("cmake", "--build", build, "--parallel", "2")
    check_c_example(install(build, tmp_path), "thaw-runtime", plan, tmp_path)
