"""Runs `thaw.ray` on a cluster of two nodes, and kills one midway. test_ray.py starts it."""

import io
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import ray
import thaw.ray
from PIL import Image
from ray.cluster_utils import Cluster

DEMO, DATA = Path(__file__).parents[2] / "demo", Path(__file__).parents[1] / "data"
ROWS = 60


def add_node(cluster, cpus, **resources):
    # Ray asks Google's metadata server about any TPU that it finds.
    return cluster.add_node(
        num_cpus=cpus, resources={"TPU": 0, **resources}, node_ip_address="127.0.0.1", include_dashboard=False
    )


def load_without_files(source, **options):
    """No actor could open the file that this model came from."""
    copy = Path("copy" + source.suffix)
    copy.write_bytes(source.read_bytes())
    model = thaw.load(copy, **options)
    copy.unlink()
    return model


def write_pictures(folder):
    """Of many sizes. Every tenth is blank, and one is cut short."""
    folder.mkdir()
    source = Image.open(DEMO / "shapes.png").convert("RGB")
    for i in range(ROWS):
        picture = (
            source.crop((2 * i, i, source.width, source.height)) if i % 10 else Image.new("RGB", (64, 48))
        )
        file = io.BytesIO()
        picture.save(file, "PNG")
        (folder / f"{i:02}.png").write_bytes(file.getvalue()[: 90 if i == 7 else None])


def plain(found):
    return [{**each._asdict(), "box": list(each.box)} for each in found]


def held(predictor, marks):
    """Notes each actor's second batch in `marks`, and keeps it unfinished until the killing is done."""

    class Held(predictor):
        batches = 0

        def __call__(self, batch):
            result = super().__call__(batch)
            self.batches += 1
            if self.batches == 2:
                node = ray.get_runtime_context().get_node_id()
                (marks / f"{node} {os.getpid()} {self.model._machine['threads']}").touch()
                while not (marks.parent / "killed").exists():
                    time.sleep(0.05)
            return result

    return Held


def check_detections_survive_kills(cluster, worker):
    folder, marks = Path("pictures").absolute(), Path("marks").absolute()
    marks.mkdir()
    # The head's CPUs: two for its actor, one for reading, and these for the actor that loses its node.
    spare = ray.util.placement_group([{"CPU": 2, "head": 1}])
    assert spare.wait(60)
    model = load_without_files(DEMO / "retinanet.h5", labels=DEMO / "classes.csv", resize="240:320")
    files = ray.data.read_binary_files(str(folder), include_paths=True, override_num_blocks=15, concurrency=1)
    pool = ray.data.ActorPoolStrategy(size=2, max_tasks_in_flight_per_actor=2)
    predictor = held(thaw.ray.predictor(model, detect="bytes"), marks)
    results = files.map_batches(predictor, batch_size=4, num_cpus=2, compute=pool)

    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(lambda: list(results.iter_batches(batch_size=None, batch_format="pyarrow")))
        while len(list(marks.iterdir())) < 2 and not running.done():
            time.sleep(0.05)
        actors = {
            node: (int(pid), count) for node, pid, count in (mark.name.split() for mark in marks.iterdir())
        }
        if running.done():
            running.result()
        cluster.remove_node(worker, allow_graceful=False)
        os.kill(actors[cluster.head_node.node_id][0], signal.SIGKILL)
        Path("killed").touch()
        ray.util.remove_placement_group(spare)
        tables = running.result()
    assert [count for _, count in actors.values()] == ["2", "2"], "an actor on each node, with two threads"

    rows = sorted((row for table in tables for row in table.to_pylist()), key=lambda row: row["path"])
    assert [Path(row["path"]) for row in rows] == sorted(folder.iterdir())
    assert set(rows[0]) == {"path", "detections", "error"}
    bad = rows.pop(7)
    assert bad["detections"] is None and "cut short" in bad["error"]
    for row in rows:
        assert (row["detections"], row["error"]) == (plain(model.detect(row["path"])), None)
    assert {0} < {len(row["detections"]) for row in rows}
    assert all(table.schema == tables[0].schema for table in tables)


def check_decoded_pictures_and_arrays():
    pool = ray.data.ActorPoolStrategy(size=1)
    model = load_without_files(DATA / "shapes.pb", preprocess="tf", labels=DATA / "labels.txt")
    paths = [str(DATA / "star.png"), str(DEMO / "shapes.png")]
    images = ray.data.read_images(paths, mode="RGB", include_paths=True, concurrency=1)
    predictor = thaw.ray.predictor(model, classify="image", top=2)
    rows = images.map_batches(predictor, batch_size=2, compute=pool).take_all()
    assert {row["path"]: row["classes"] for row in rows} == {
        path: [each._asdict() for each in model.classify(path, 2)] for path in paths
    }

    (given,), (output,) = model.inputs, model.outputs
    arrays = np.random.default_rng(0).uniform(-1, 1, (7, *given.shape[1:])).astype(np.float32)
    table = ray.data.from_items([{"id": i, given.name: array} for i, array in enumerate(arrays)])
    rows = table.map_batches(thaw.ray.predictor(DATA / "shapes.pb"), batch_size=3, compute=pool).take_all()
    assert sorted(row["id"] for row in rows) == list(range(7))
    for row in rows:
        wanted = model.run(arrays[row["id"]][None])[output.name][0]
        np.testing.assert_allclose(row[output.name], wanted, atol=1e-5)


def main():
    write_pictures(Path("pictures"))
    cluster = Cluster()
    add_node(cluster, 5, head=1)
    worker = add_node(cluster, 2)
    ray.init(address=cluster.address)
    ray.data.DataContext.get_current().enable_progress_bars = False
    check_decoded_pictures_and_arrays()
    check_detections_survive_kills(cluster, worker)
    ray.shutdown()
    cluster.shutdown()
    print("checked")


if __name__ == "__main__":
    main()
