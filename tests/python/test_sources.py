import re
from collections import defaultdict
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src"
DECLARATION = re.compile(
    r"^(?:namespace ([\w:]+) \{|(?:struct|class|enum class) (\w+)(?: final)? (?:\{|: ))", re.MULTILINE
)


def test_no_two_headers_define_a_type_of_one_name():
    """Such a program links, and then copies one type with the other's code."""
    headers = defaultdict(list)
    for header in SOURCES.rglob("*.h"):
        found = DECLARATION.findall(header.read_text())
        outermost = next((namespace for namespace, _ in found if namespace), "")
        for name in {name for _, name in found if name}:
            headers[f"{outermost}::{name}"].append(header.name)
    assert "thaw::core::Tensor" in headers
    assert {name: files for name, files in headers.items() if len(files) > 1} == {}


def test_a_plan_can_hold_every_op_but_those_that_backends_form():
    """The header of such ops must say so."""
    portable = set()
    for header in SOURCES.glob("ops/*.h"):
        text = " ".join(header.read_text().replace("//", "").split())
        if not re.search("Backends form (it|these) at load|never part of the portable graph", text):
            portable.update(re.findall(r"extern const OpDef (\w+);", text))
    stored = set(re.findall(r"&op::(\w+)", (SOURCES / "formats/plan/op_table.cc").read_text()))
    assert "conv" in portable
    assert stored - {"constant"} == portable  # which is the IR's own
