"""The server's page, in headless Chromium."""

import base64
import contextlib
import io
import json
import subprocess

import pytest
from detectors import detection_api
from PIL import Image
from servers import eventually, serve

pytestmark = pytest.mark.thorough

HOSTILE = '<img src=x onerror="document.title=1">'


class Tab:
    """Speaks Chromium's DevTools protocol through a pair of pipes."""

    def __init__(self, process):
        self.process, self.session, self.count = process, {}, 0
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **parameters):
        self.count += 1
        message = {"id": self.count, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            text = bytearray()
            while (byte := self.process.stdout.read(1)) != b"\0":
                assert byte, "Chromium has ended"
                text += byte
            if (reply := json.loads(text)).get("id") == self.count:
                return reply["result"]

    def value(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get("value")

    def await_text(self, text):
        eventually(lambda: text in (self.value("document.body?.innerText") or ""))

    def enter(self, name, value):
        self.value(
            f"element('{name}').value = '{value}'; element('{name}').dispatchEvent(new Event('change'))"
        )

    def drop(self, content):
        text = base64.b64encode(content).decode()
        self.value(f"""{{
            const bytes = Uint8Array.from(atob("{text}"), (c) => c.charCodeAt(0));
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([bytes], "picture"));
            element("drop").dispatchEvent(new DragEvent("drop", {{ dataTransfer, bubbles: true }}));
        }}""")


@contextlib.contextmanager
def open_tab(url, profile):
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    script = (
        f'exec chromium {flags} --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 <&- >/dev/null 2>&1'
    )
    with subprocess.Popen(
        ["sh", "-c", script, profile], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            tab = Tab(process)
            tab.call("Page.navigate", url=url)
            yield tab
        finally:
            process.terminate()


def boxes(tab):
    """As shares of the picture that is shown."""
    return tab.value("""[...document.querySelectorAll(".box")].map((box) => {
        const all = element("picture").getBoundingClientRect(), own = box.getBoundingClientRect();
        const edges = [(own.left - all.left) / all.width, (own.top - all.top) / all.height,
                       (own.right - all.left) / all.width, (own.bottom - all.top) / all.height];
        return [box.textContent, ...edges.map((edge) => Math.round(100 * edge) / 100)];
    })""")


def test_a_dropped_picture_gets_its_boxes(tmp_path):
    (tmp_path / "labels.json").write_text(json.dumps({"1": "cat", "2": HOSTILE}))
    (tmp_path / "token").write_text("secret")
    options = [
        "--labels",
        tmp_path / "labels.json",
        "--token-file",
        tmp_path / "token",
        "--model_name",
        HOSTILE,
    ]
    picture, turned = io.BytesIO(), Image.Exif()
    turned[274] = 6
    Image.new("RGB", (1200, 900), "grey").save(picture, "JPEG", exif=turned)
    with (
        serve(detection_api(tmp_path / "ssd.pb"), *options) as server,
        open_tab(server.page, tmp_path) as tab,
    ):
        tab.await_text("This server needs its token.")
        tab.enter("token", "guess")
        tab.await_text("That is not the server's token.")
        tab.enter("token", "secret")
        tab.await_text("version 1")

        tab.drop(picture.getvalue())
        tab.await_text("2 found")
        assert boxes(tab) == [["cat 0.90", 0.25, 0, 1, 0.5], [f"{HOSTILE} 0.60", 0.2, 0.1, 0.4, 0.3]]
        assert tab.value("[document.title, element('name').textContent, document.images.length]") == [
            HOSTILE,
            HOSTILE,
            1,
        ]
        tab.enter("threshold", "0.7")
        tab.await_text("1 found")

        tab.drop(picture.getvalue()[:300])
        tab.await_text("JPEG")
        assert boxes(tab) == []
        loaded = tab.value("performance.getEntriesByType('resource').map((each) => each.name)")
        assert loaded and all(url.startswith(server.page) for url in loaded)
