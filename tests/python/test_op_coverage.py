"""Runs last, and only with the whole suite: the other tests say which ops they compared with TensorFlow."""

import re
from pathlib import Path

import pytest
from op_coverage import compared_ops
from small_models import command

ROOT = Path(__file__).parents[2]
# What other converters support, if it lies beside the checkout.
PEER_OPS = ROOT.parent / "shared" / "peer-ops.tsv"


@pytest.fixture
def tested(request):
    config = request.config
    if config.option.keyword or config.args_source != pytest.Config.ArgsSource.TESTPATHS:
        pytest.skip("needs the whole suite")
    return compared_ops


@pytest.fixture(scope="module")
def supported():
    return set(command("ops").stdout.split())


def documented(heading):
    """The ops in the first column of that section's table."""
    section = (ROOT / "docs" / "ops.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE))))


@pytest.fixture(scope="module")
def exceptions():
    return documented("Pruned") | documented("Cut at an input") | documented("Left out")


def assert_none(ops):
    assert not ops, " ".join(sorted(ops))


def test_every_supported_op_is_compared_with_tensorflow(supported, tested):
    assert_none(supported - tested)


def test_documented_exceptions_are_not_supported(supported, exceptions):
    assert exceptions
    assert_none(exceptions & supported)
    assert len(documented("Left out")) <= 15


@pytest.mark.skipif(not PEER_OPS.exists(), reason="no list of other converters' ops")
def test_ops_of_other_converters_are_tested_or_documented(supported, exceptions, tested):
    wanted = {line.split("\t")[0] for line in PEER_OPS.read_text().splitlines()[1:]}
    assert_none(wanted - (supported & tested) - exceptions)
