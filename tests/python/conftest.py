import os

import op_coverage
import pytest
import thaw

# Before TensorFlow is imported. Its own kernels are the oracle; oneDNN's give other answers.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(autouse=True)
def note_loaded_ops(monkeypatch):
    op_coverage.loaded_files.clear()
    monkeypatch.setattr(thaw, "load", op_coverage.noting(thaw.load))


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_collection_modifyitems(items):
    # It reads what all the others did.
    items.sort(key=lambda item: item.path.name == "test_op_coverage.py")
