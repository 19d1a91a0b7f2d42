"""`thaw inspect --layers`, `--profile` and `--html`; the page is driven in headless Chromium."""

import html
import json
import re
import subprocess
from pathlib import Path

import detectors
import numpy as np
import pytest
import small_models
import tensorflow as tf
from small_models import DEMO, command, command_error, command_json, v1

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "<!--<script>",
    "__proto__/constructor/toString",
    "\"'&amp;{data}${hacked=1}\\",
    "/" * 3000,
]

# What a user does, for the scripts below.
HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const titles = (selector) => all(selector + " > title").map((title) => title.textContent);
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
const press = (side, text) => click(all(side + " .bar button").find((each) => each.textContent === text));
const details = () => document.getElementById("details").textContent;
const find = (text) => {
  const search = document.getElementById("search");
  search.value = text;
  search.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
};
"""


def in_browser(script):
    """What the script returns, on page.html."""
    probe = f"""<script>{{ {HELPERS}
        let result;
        try {{ result = (() => {{ {script} }})(); }} catch (error) {{ result = error.stack; }}
        document.body.textContent = JSON.stringify(result);
    }}</script>"""
    Path("probed.html").write_text(Path("page.html").read_text() + probe)
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    done = subprocess.run(
        ["chromium", *flags.split(), "--user-data-dir=profile", "--dump-dom", Path("probed.html").resolve()],
        capture_output=True,
        text=True,
        timeout=300,
        check=True,
    )
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.DOTALL)[1]))


@pytest.fixture
def convolution(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [1, 16, 16, 8], "x")
        with tf.name_scope("block"):
            y = tf.nn.conv2d(x, np.ones((3, 3, 8, 4), np.float32), 1, "SAME", name="conv")
            y = tf.nn.relu(tf.nn.bias_add(y, np.ones(4, np.float32), name="bias"), "relu")
        tf.identity(y, "y")

    return small_models.write_graph(tmp_path / "conv.pb", build)


def test_layers_say_what_they_run_as(convolution):
    layers = command_json("inspect", convolution, "--layers")["layers"]
    assert [(each["name"], each["op"], each["weights"], each["runs_as"]) for each in layers] == [
        ("x", "Placeholder", 0, "Input"),
        ("block/conv", "Conv2D", 288, "FusedConv"),
        ("block/bias", "BiasAdd", 4, "fused into block/conv"),
        ("block/relu", "Relu", 0, "fused into block/conv"),
        ("y", "Identity", 0, ""),
    ]
    text = command("inspect", convolution, "--layers").stdout
    assert re.search(r"block/conv +Conv2D +float32\[1, 16, 16, 4\] +288 +FusedConv", text)
    command("convert", convolution, "-o", "m.thaw")
    assert "fused into block/conv" in command("inspect", "m.thaw", "--layers").stdout


def test_layers_of_keras_and_of_a_model_that_cannot_run(tmp_path):
    ops = {each["op"] for each in command_json("inspect", DEMO / "retinanet.h5", "--layers")["layers"]}
    assert {"InputLayer", "Conv2D"} <= ops
    text = command("inspect", small_models.unknown_ops(tmp_path), "--layers", status=3).stdout
    assert re.search(r"first +Frobnicate +\?? +UNSUPPORTED", text)


def test_a_profile_gives_the_share_of_the_peak(convolution):
    result = command_json("bench", convolution, "--profile", "--seconds", 0)
    (layer,) = (each for each in result["layers"] if each["op"] == "FusedConv")
    assert layer["share_of_peak"] == pytest.approx(layer["gflops"] / result["peak_gflops"])


def test_a_profile_counts_the_work_of_convolutions_on_demand(tmp_path):
    heads = detectors.retinanet(tmp_path / "heads.pb", (1, 64, 64, 3))
    result = command_json("bench", heads, "--detections", "boxes", "--profile", "--seconds", 0)
    assert any(each.get("gflops") for each in result["layers"] if each["op"] == "ConvOnDemand")


def test_the_page_never_replaces_the_model(convolution):
    assert "the model itself" in command_error("inspect", convolution, "--html", convolution)
    assert "--profile" in command_error("inspect", convolution, "x.npy")


@pytest.mark.thorough
def test_a_fused_node_shows_its_sources_and_its_time(convolution):
    command("inspect", convolution, "--html", "page.html", "--profile")
    linked, text, chosen = in_browser("""
        click(all("#run .box.fused")[0]);
        const result = [titles("#saved .linked"), details()];
        click(all("#details .row").find((row) => row.textContent.includes("block/relu")));
        return [...result, titles(".chosen")];
    """)
    assert sorted(linked) == ["block/bias", "block/conv", "block/relu"]
    assert "kernel: " in text
    assert "of the measured peak" in text
    assert chosen == ["block/relu"]


@pytest.mark.thorough
def test_hostile_names_stay_text_in_a_model_that_cannot_run():
    graph = v1.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = 1
    for name in HOSTILE:
        graph.node.add(name=name, op=HOSTILE[1], input=[graph.node[-1].name])
    Path("<img src=x>.pb").write_bytes(graph.SerializeToString())
    command("inspect", "<img src=x>.pb", "--html", "page.html", status=3)
    names, headings, is_hacked, elements = in_browser("""
        press("#saved", "open");
        const names = titles(".box.unsupported");
        const headings = names.map((name) => (find(name), all("#details h2")[0].textContent));
        return [names, headings, "hacked" in window, all("img, script").length];
    """)
    # Quotes and backslashes are escaped, as in every message.
    assert sorted(names) == sorted(json.dumps(name)[1:-1] for name in HOSTILE)
    assert headings == names
    assert not is_hacked
    assert elements == 3  # the data, the page's script and the probe


@pytest.mark.thorough
def test_a_graph_of_10000_nodes_with_a_loop_opens_small_and_is_searched(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [2], "x")
        tf.identity(
            tf.while_loop(lambda v: v[0] < 9, lambda v: [tf.exp(v, "deep")], [x], name="loop")[0], "n0"
        )

    graph = v1.GraphDef.FromString(small_models.write_graph(tmp_path / "big.pb", build).read_bytes())
    for i in range(1, 10_000):
        graph.node.add(name=f"n{i}", op="AddV2", input=[f"n{i - 1}", f"n{i // 2}"]).attr["T"].type = 1
    Path("big.pb").write_bytes(graph.SerializeToString())
    command("inspect", "big.pb", "--html", "page.html")
    at_first, far, looped, in_loop = in_browser("""
        const result = [all("#saved .box").length];
        find("n7777");
        result.push(titles(".chosen").concat(titles(".linked")));
        find("deep");
        return [...result, titles("#run .linked"), all("#run .edges.back").length];
    """)
    assert at_first < 200
    chosen, linked = far
    assert chosen == "n7777"
    assert 7777 - 32 < int(linked[1:]) <= 7777  # the first of the sums that it is fused with
    assert ["/deep" in name for name in looped] == [True]
    assert in_loop > 0
