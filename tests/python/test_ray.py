import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from numpy.testing import assert_array_equal
from small_models import DATA
from thaw._columns import find_in_pictures, run_on_columns

ROOT = Path(__file__).parents[2]
ROWS = np.arange(10, dtype=np.float32).reshape(5, 2)


@pytest.mark.parametrize("shape", [None, [None, 2], [1, 2], [2, 2], [8, 2], [2]])
def test_each_row_gets_its_own_outputs_whatever_the_batch(tmp_path, shape):
    model = thaw.load(small_models.identity(tmp_path, shape=shape))
    result = run_on_columns(model, {"id": np.arange(5), "x": ROWS})
    assert list(result) == ["id", "y"]
    assert_array_equal(result["y"], ROWS)


def test_ragged_rows_and_strings(tmp_path):
    ragged = np.array([ROWS[:2], ROWS[2:]], object)
    model = thaw.load(small_models.identity(tmp_path, shape=[None, None, 2]))
    assert [row.tolist() for row in run_on_columns(model, {"data": ragged})["y"]] == [
        r.tolist() for r in ragged
    ]
    for shape in [], [None]:
        model = thaw.load(small_models.identity(tmp_path, tf.string, shape))
        assert list(run_on_columns(model, {"x": np.array([b"a\0", b""], object)})["y"]) == [b"a\0", b""]


def test_columns_that_do_not_fit_are_an_error(tmp_path):
    model = thaw.load(small_models.identity(tmp_path))
    with pytest.raises(thaw.InputError, match="none of the columns"):
        run_on_columns(model, {"a": ROWS, "b": ROWS})
    with pytest.raises(thaw.InputError, match=r"replace the columns \['y'\]"):
        run_on_columns(model, {"x": ROWS, "y": ROWS})
    total = small_models.write_graph(
        tmp_path / "total.pb", lambda: tf.reduce_sum(small_models.v1.placeholder(tf.float32, [None, 2]), 0)
    )
    with pytest.raises(thaw.InputError, match="no part for each of 5 rows"):
        run_on_columns(thaw.load(total), {"x": ROWS})


def test_a_bad_picture_is_a_row_and_a_bad_model_an_error():
    star = (DATA / "star.png").read_bytes()
    model = thaw.load(DATA / "shapes.pb", preprocess="tf", labels=DATA / "labels.txt")
    found, errors = find_in_pictures(model.classify, [star[:100], star, None])
    assert (found[0], found[1][0]["name"], found[2]) == (None, "star", None)
    assert "cut short" in errors[0] and errors[1] is None and errors[2]
    with pytest.raises(thaw.InputError, match="neither a RetinaNet"):
        find_in_pictures(model.detect, [star])
    with pytest.raises(thaw.InputError, match="preprocess"):
        find_in_pictures(thaw.load(DATA / "shapes.pb").classify, [star])


@pytest.mark.thorough
def test_only_thaw_ray_needs_ray():
    code = """import sys
sys.modules["ray"] = None
import thaw
try:
    import thaw.ray
except ImportError as error:
    print(error)"""
    assert "thaw-engine[ray]" in small_models.python(code)


@pytest.mark.slow
def test_a_cluster_loses_a_node_and_an_actor_and_no_row():
    venv = ROOT / "build/ray/venv"
    subprocess.run(
        [ROOT / "scripts/install", "ray"],
        env={**os.environ, "VENV": str(venv), "PYTHON": sys.executable},
        check=True,
    )
    # Ray's sockets need a shorter path than pytest's.
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata servers where it is, even with reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "PATH": os.environ["PATH"] + ":/usr/sbin",
            "PYTHONPATH": str(Path(thaw.__file__).parents[1]),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # or it would report that reporting is off
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: no probe for a route out
            # For a busy machine.
            "RAY_worker_niceness": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        # It has no network but its own loopback, and its processes end with it.
        apart = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
        script = [venv / "bin/python", Path(__file__).with_name("ray_cluster.py")]
        done = subprocess.run(
            [*apart, "sh", "-c", 'ip link set lo up && "$@"', "sh", *script],
            cwd=home,
            env=environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["checked"]), done.stderr
