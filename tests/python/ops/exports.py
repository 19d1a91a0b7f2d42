"""Takes the cases of this folder's tables through a writer of another format."""

import importlib

import numpy as np
import thaw
from oracle import _Graph


def may_differ(case):
    """Where the manual says so: TensorFlow's answer there follows from the order of its own comparisons."""
    if case.op == "CombinedNonMaxSuppression":
        scores = case.inputs[1].array
        return np.unique(scores).size < scores.size
    return case.op in ("MaxPool", "TopKV2") and np.isnan(case.inputs[0].array.astype(float)).any()


def cases_of(table):
    [parameters] = importlib.import_module(f"test_{table}").test_op.pytestmark
    return [case for case in parameters.args[1] if case.error is None and not may_differ(case)]


def write(case, known, path, **options):
    """The feed and Thaw's answers, or None if the case is refused or has no such variant."""
    graph = _Graph(case, case._apply)
    if (known == "nothing" and case.needs_rank) or (known != "shapes" and not graph.feed):
        return None
    model = graph.load_in_thaw(known)
    try:
        model.save(path, **options)
    except thaw.UnsupportedError:
        return None
    return graph.feed, model.run(graph.feed)


def count_right(table, is_written_right):
    """How many cases that function says yes to. Whatever it raises is reported, for all cases at once."""
    count, failures = 0, []
    for case in cases_of(table):
        try:
            count += is_written_right(case)
        except Exception as error:
            failures.append(f"{case}: {' '.join(str(error).split())[:500]}")
    assert not failures, "\n".join(failures)
    return count
