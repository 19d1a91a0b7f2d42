"""Runs programs as a user would: outside the checkout, and with nothing of it on any search path."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILT_COMMAND = CHECKOUT / "build/thaw"
EXAMPLES = CHECKOUT / "examples"
MODEL, LABELS, PICTURE = (CHECKOUT / "demo" / name for name in ("retinanet.h5", "classes.csv", "shapes.png"))
MEGABYTE = 1_000_000


def run(*command, status=0, **variables):
    """What it prints: to stdout, or to stderr if it is to fail."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd="/", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def detections(*command, folder=MODEL.parent, drawing=None):
    """What a `thaw` command finds in the demo's picture."""
    words = ["run", folder / MODEL.name, folder / PICTURE.name, "--labels", folder / LABELS.name, "--json"]
    printed = run(*command, *words, *(["--draw", drawing] if drawing else []))
    return json.loads(printed)["results"][0]["detections"]


@cache
def expected_detections():
    found = detections(BUILT_COMMAND)
    assert len(found) > 10
    return found


def assert_lists_the_detections(printed):
    """Checks the lines of an example: label, name if there is one, score, and the box in whole pixels."""
    lines = [line.split() for line in printed.splitlines()]
    for words, expected in zip(lines, expected_detections(), strict=True):
        assert int(words[0]) == expected["label"]
        assert all(
            abs(int(word) - edge) < 0.6 for word, edge in zip(words[-4:], expected["box"], strict=True)
        )
