"""The bundle of `make gpu-check`, as far as it runs without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
SIMULATED = {"THAW_CUDA_MODULE": str(ROOT / "build/tests/cpp/libthaw-simulated.so")}

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(not (ROOT / "build/libthaw-cuda.so").exists(), reason="built without CUDA"),
]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("another place")
    without_corpus = os.environ | {"THAW_SHARED": str(folder)}
    pack = [sys.executable, ROOT / "scripts/pack-gpu-check", folder / "bundle.tar.gz"]
    subprocess.run(pack, env=without_corpus, check=True)
    subprocess.run(["tar", "xf", "bundle.tar.gz"], cwd=folder, check=True)
    return folder / "thaw-gpu-check"


def check(bundle, *arguments, **variables):
    command = [sys.executable, bundle / "check", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, cwd="/")


def test_it_stops_where_there_is_no_gpu(bundle):
    done = check(bundle, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 4
    assert "NVIDIA driver" in done.stderr or "no CUDA device" in done.stderr
    assert done.stdout == ""


def test_it_times_small_networks_on_the_simulated_device(bundle):
    done = check(bundle, "--only", "timings", "--small", **SIMULATED)
    assert done.returncode in (0, 3), done.stdout + done.stderr
    assert done.stdout.count(" in Thaw\n") == 8
    assert ": met" not in done.stdout
    assert (done.returncode == 3) == ("\nskipped" in done.stdout)


def test_it_finds_a_wrong_answer(bundle):
    case = bundle / "cases/classifier"
    with np.load(case / "expected.npz") as saved:
        wrong = {name: answer * 1.001 for name, answer in saved.items()}
    np.savez(case / "expected.npz", **wrong)
    done = check(bundle, "--only", "corpus", **SIMULATED)
    assert done.returncode == 1
    assert "FAILED  classifier" in done.stdout
    assert "1 passed, 1 failed, 0 skipped" in done.stdout
