"""Versions, limits, access, metrics and stopping."""

import http.client
import json
import resource
import shutil
import signal
import socket
import threading
import zipfile

import keras
import numpy as np
import onnx
import pytest
import small_models
import tensorflow as tf
from servers import (
    PATIENCE,
    answer,
    behind_a_spin,
    eventually,
    serve,
    spin,
    spin_signature,
    write_saved_model,
)
from small_models import DATA, DEMO, command, command_error, v1

ONE = b'{"instances": [1]}'
POLL = "--file_system_poll_wait_seconds=0.02"


def adder(path, offset):
    def build():
        x = v1.placeholder(tf.float32, [None])
        return {
            "serving_default": ({"x": x}, {"y": x + tf.Variable(float(offset))}),
            "spin": spin_signature(),
        }

    return write_saved_model(path, build)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return adder(tmp_path_factory.mktemp("adder") / "model", 10)


@pytest.fixture(scope="module")
def server(model):
    with serve(model, "--max-body=100K", "--allow-host=Models.Example") as server:
        yield server


def post(length=None, extra=""):
    field = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    return f"POST /v1/models/default:predict HTTP/1.1\r\nHost: localhost\r\n{field}\r\n{extra}\r\n".encode()


def reply(file):
    status = int(file.readline().split()[1])
    return status, file.read(int(http.client.parse_headers(file).get("Content-Length", 0)))


def states(server):
    entries = server.ok("")["model_version_status"]
    return {each["version"]: (each["state"], each["status"]["error_code"]) for each in entries}


def test_pipelined_chunked_and_piecemeal_requests(server):
    good = (200, b'{"predictions": [11.0]}\n')
    chunks = b"5;note\r\n" + ONE[:5] + b"\r\nd\r\n" + ONE[5:] + b"\r\n0\r\nContent-Encoding: gzip\r\n\r\n"
    wrong = post(len(ONE)).replace(b"default", b"another") + ONE
    with server.connect() as client, client.makefile("rb") as file:
        client.sendall(post(len(ONE)) + ONE + wrong + post() + chunks + b"GET /health HTTP/1.1\r\n\r\n")
        assert [reply(file)[0], reply(file)[0], reply(file), reply(file)[0]] == [200, 404, good, 200]
        for byte in post() + chunks:
            client.sendall(bytes([byte]))
        assert reply(file) == good
        client.sendall(post(len(ONE), "Expect: 100-Continue\r\n"))
        assert reply(file) == (100, b"")
        client.sendall(ONE)
        assert reply(file) == good
        client.sendall(b"HEAD /health HTTP/1.0\r\n\r\n")
        assert reply(file) == (200, b"")


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (post(200_000, "Expect: 100-continue\r\n"), 413),
        (post(3_000_000) + bytes(3_000_000), 413),
        (post(2**64 - 1), 413),
        (post() + (b"1000\r\n" + bytes(4096) + b"\r\n") * 30, 413),
        (post(1, "Expect: 100-continue\r\n").replace(b"default", b"another"), 404),
        (post(1, "A: b\r\n" * 5000), 431),
        (b"GET /" + b"a" * 20_000, 431),
        (post() + b"1;" + b"a" * 20_000, 431),
        (post() + b"zz\r\n", 400),
        (post(-1), 400),
        (post(1, "Content-Length: 2\r\n") + b"{}", 400),
        (post(1, "Transfer-Encoding: chunked\r\n"), 400),
        (post().replace(b"chunked", b"gzip"), 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_http_gets_an_answer_and_then_the_end(server, sent, status):
    with server.connect() as client, client.makefile("rb") as file:
        client.sendall(sent)
        given, body = reply(file)
        assert (given, list(json.loads(body)), file.read()) == (status, ["error"], b"")
    eventually(lambda: server.metric("buffered_bytes") == 0)


def test_other_sites_cannot_use_the_browser_to_reach_it(server):
    for host in "localhost:1", "LOCALHOST", "a.localhost", "[::1]:1", "127.0.0.1", "models.example:443":
        server.ok(":predict", ONE, {"Host": host, "Origin": f"http://{host}"})
    server.ok(":predict", ONE, {"Origin": "https://models.example"})
    for host in "other.example", "localhost.other.example", "127.0.0.1.other.example":
        for target in "", "/", "/metrics":
            assert "--allow-host" in server.error(target, headers={"Host": host}, status=403)
    for origin in "http://other.example", "null", "http://127.0.0.1:1", "":
        assert "--allow-host" in server.error(":predict", ONE, {"Origin": origin}, status=403)
    assert server.ok("/health", headers={"Host": "other.example"}) == {"status": "ok"}
    with open("/proc/net/tcp") as sockets:
        assert f"0100007F:{server.port:04X} 00000000:0000 0A" in sockets.read()


def test_token(model, tmp_path):
    file = tmp_path / "token"
    file.write_bytes(b"\xef\xbb\xbfsecret\r\n")
    with serve(model, "--token-file", file) as server:
        server.ok(":predict", ONE, {"Authorization": "bearer  secret", "Host": "any.example"})
        for wrong in (
            "",
            "Bearer",
            "Bearer ",
            "Bearer secre",
            "Bearer secretsecret",
            "Bearer Secret",
            "secret",
        ):
            server.error(":predict", ONE, {"Authorization": wrong}, status=401)
        for target in "", "/metrics", "/v1/models/default/metadata", "/v1/models/another":
            server.error(target, status=401)
        assert server.ok("/health") and b"<html" in server.ok("/")
    for content in "", "two words":
        file.write_text(content)
        assert "one word" in command_error("serve", model, "--token-file", file)


def test_metrics_have_no_label_from_a_client(model):
    with serve(model, '--model_name=a"\\\n/b') as server:
        for _ in range(2):
            server.ok(":predict", ONE)
        for i in range(3):
            server.error(f"/v1/models/name{i}:predict", ONE, status=404)
        lines = server.ok("/monitoring/prometheus/metrics").decode().splitlines()
        label = lines[2].removeprefix("thaw_model_version{").removesuffix("} 1")
        assert label == r'model="a\"\\\n/b"'
        assert [line.replace(label, "") for line in lines if line.startswith("thaw_requests_total")] == [
            'thaw_requests_total{,api="predict",code="200"} 2',
            'thaw_requests_total{,api="predict",code="404"} 3',
        ]
        assert f'thaw_request_seconds_bucket{{{label},le="+Inf"}} 2' in lines
        assert server.metric("request_seconds_count") == 2


@pytest.mark.thorough
def test_a_full_queue_refuses_and_a_drain_answers_what_waits(model):
    with serve(model, "--streams=1", "--max-queue=2", "--timeout=600") as server:
        refusals = []
        answers = behind_a_spin(server, [ONE] * 2, lambda: refusals.append(server.ask(":predict", ONE)))
        assert refusals == [(503, {"error": "the queue is full; try again later"})]
        assert answers == [(200, {"predictions": [11]})] * 2

        with server.connect() as idle, server.connect() as slow, slow.makefile("rb") as file:
            slow.sendall(post(len(ONE)) + ONE[:5])
            assert behind_a_spin(server, [ONE] * 2, server.process.terminate) == answers
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                server.connect()
            slow.sendall(ONE[5:])
            assert reply(file)[0] == 200 and file.read() == b""
        assert server.process.wait(PATIENCE) == 0


def send_and_wait_for_the_queue(server, body, length):
    connection = server.send(":predict", body)
    server.ok("/health")  # and so it has been read
    eventually(lambda: server.metric("queued_requests") == length)
    return connection


def test_a_request_ends_when_its_client_leaves(model):
    with serve(model, "--streams=1", "--timeout=600") as server:
        running = send_and_wait_for_the_queue(server, spin(2**62), 0)
        queued = send_and_wait_for_the_queue(server, spin(2**62), 1)
        with server.connect() as half_closed, half_closed.makefile("rb") as file:
            half_closed.sendall((post(len(ONE)) + ONE) * 2)
            half_closed.shutdown(socket.SHUT_WR)
            assert half_closed.recv(1, socket.MSG_PEEK) == b"H"  # the server has seen that
            assert server.metric("queued_requests") == 2
            queued.close()
            eventually(lambda: server.metric("queued_requests") == 1)
            running.close()
            assert file.readline() == b"HTTP/1.1 200 OK\r\n"
            assert file.read().count(b'{"predictions": [11.0]}') == 2
        assert b'api="predict",code="499"} 2\n' in server.ok("/metrics")
        eventually(lambda: server.metric("buffered_bytes") == 0)


def test_a_second_signal_does_not_wait(model):
    with serve(model, "--timeout=600") as server:
        endless = server.send(":predict", spin(2**62))
        server.ok("/health")
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: "stopping" in server.log())
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
        endless.close()


@pytest.mark.thorough
def test_the_timeout_is_for_each_request(model):
    with serve(model, "--timeout=0.5", "--streams=1") as server:
        with server.connect() as in_header, server.connect() as in_body:
            in_header.sendall(post(5)[:20])
            in_body.sendall(post(5) + b"{")
            status, _ = answer(server.send(":predict", spin(2**62)))
            assert status == 504
            for client in in_header, in_body:
                assert reply(client.makefile("rb"))[0] == 408
        eventually(lambda: server.ask(":predict", ONE) == (200, {"predictions": [11]}))


@pytest.mark.thorough
def test_tensorflow_servings_timeout_leaves_the_upload_alone(model):
    with serve(model, "--rest_api_timeout_in_ms=500") as server, server.connect() as slow:
        slow.sendall(post(len(ONE)))
        assert answer(server.send(":predict", spin(2**62)))[0] == 504
        slow.sendall(ONE)
        assert reply(slow.makefile("rb"))[0] == 200


def test_idle_connections_cannot_keep_others_out(model):
    with serve(model, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))) as server:
        idle = [server.connect() for _ in range(150)]
        assert server.ok(":predict", ONE) == {"predictions": [11]}
        assert idle[0].recv(1) == b"" and server.metric("connections") <= 64
        for each in idle:
            each.close()


@pytest.mark.thorough
def test_bodies_in_hand_have_a_limit(model):
    with serve(model, "--timeout=600") as server:
        clients = [server.connect() for _ in range(4)]
        sent = 2**26 - 2**14  # leaves room for the metrics' own answer, which counts too
        for client in clients:
            client.sendall(post(2**26) + bytes(sent))
        eventually(lambda: server.metric("buffered_bytes") == 4 * sent)
        assert "all the bodies that it can" in server.error(":predict", ONE + b" " * 2**16, status=503)
        for client in clients:
            client.close()
        eventually(lambda: server.metric("buffered_bytes") == 0)
        server.ok(":predict", ONE)


def test_a_request_that_needs_too_much_memory_fails_alone(tmp_path):
    def build():
        tf.reduce_sum(tf.range(v1.placeholder(tf.int64, [], "n")), name="sum")

    with serve(small_models.write_graph(tmp_path / "range.pb", build), "--max-memory=64M") as server:
        assert "--max-memory" in server.error(":predict", {"inputs": 10**8})
        assert server.ok(":predict", {"inputs": 5}) == {"outputs": 10}


@pytest.mark.thorough
def test_versions_come_and_go_under_load(model, tmp_path):
    base, newer = tmp_path / "base", adder(tmp_path / "newer", 20)
    shutil.copytree(model, base / "9")
    (base / "10").mkdir()
    (base / "latest").mkdir()
    with serve(base, POLL) as server:
        answers, done = [], threading.Event()

        def load():
            while not done.wait(0.005):
                try:
                    answers.append(server.ok(":predict", ONE)["predictions"][0])
                except Exception as error:
                    answers.append(error)

        def comes_to_give(value):
            eventually(lambda: answers[-1:] == [value])

        client = threading.Thread(target=load)
        client.start()
        try:
            comes_to_give(11)
            # Each stage of a copy is tried, and leaves the old version in service.
            failed = {"10": ("END", "INVALID_ARGUMENT"), "9": ("AVAILABLE", "OK")}
            data = "variables/variables.data-00000-of-00001"
            for name, length in (
                ("saved_model.pb", 99),
                ("saved_model.pb", None),
                ("variables/variables.index", None),
                (data, 2),
            ):
                failures = server.metric("failed_loads_total")
                (base / "10" / name).parent.mkdir(exist_ok=True)
                (tmp_path / "part").write_bytes((newer / name).read_bytes()[:length])
                (tmp_path / "part").rename(base / "10" / name)
                eventually(lambda before=failures: server.metric("failed_loads_total") > before)
                eventually(lambda: states(server) == failed)
            shutil.copy(newer / data, base / "10" / data)
            comes_to_give(21)
            assert states(server) == {"10": ("AVAILABLE", "OK"), "9": ("END", "OK")}
            server.error("/v1/models/default/versions/9:predict", ONE, status=404)

            (base / "11").mkdir()
            command("convert", adder(tmp_path / "newest", 30), "-o", base / "11" / "model.thaw")
            comes_to_give(31)
            shutil.rmtree(base / "11")
            comes_to_give(21)
            base.rename(tmp_path / "gone")
            count = len(answers)
            eventually(lambda: len(answers) > count + 20)
        finally:
            done.set()
            client.join()
        assert [each for i, each in enumerate(answers) if i == 0 or each != answers[i - 1]] == [
            11,
            21,
            31,
            21,
        ]


def test_a_file_that_is_replaced_is_loaded_again(tmp_path):
    model = small_models.identity(tmp_path)
    with serve(model, POLL) as server:
        model.rename(tmp_path / "old")
        model.write_bytes(b"broken")
        eventually(lambda: states(server) == {"1": ("AVAILABLE", "INVALID_ARGUMENT")})
        assert server.ok(":predict", ONE) == {"predictions": [1]}
        (tmp_path / "old").rename(model)
        eventually(lambda: states(server) == {"1": ("AVAILABLE", "OK")})
        small_models.write_graph(tmp_path / "new", lambda: -v1.placeholder(tf.float32)).rename(model)
        eventually(lambda: server.ok(":predict", ONE) == {"predictions": [-1]})


def write_ir(folder, offset):
    graph = small_models.write_graph(folder / "m.pb", lambda: v1.placeholder(tf.float32, [None]) + offset)
    command("convert", graph, "-o", folder / "m.xml")


def write_onnx(folder, offset):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n"]) for name in "xy")
    weight = onnx.numpy_helper.from_array(np.float32([offset]), "w")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Add", ["x", "w"], ["y"])], "m", [x], [y], [weight])
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)]),
        folder / "m.onnx",
        save_as_external_data=True,
        location="w" * 200,
        size_threshold=0,
    )


def write_checkpoint(folder, offset):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.add(v1.placeholder(tf.float32, [None]), tf.Variable(offset), "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "m.ckpt"))
        tf.io.write_graph(session.graph, str(folder), "graph.pb", as_text=False)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("write", "words", "weights"),
    [
        (write_ir, "m.xml", "m.bin"),
        (write_onnx, "m.onnx", "w*"),
        (adder, "saved_model.pb", "variables/*"),
        (write_checkpoint, "m.ckpt.meta --outputs=y", "m.ckpt.[id]*"),
        (write_checkpoint, "m.ckpt --outputs=y", "m.ckpt.[id]*"),
        (write_checkpoint, "graph.pb --outputs=y --weights=m.ckpt", "m.ckpt.[id]*"),
    ],
)
def test_new_weights_beside_a_file_are_loaded(tmp_path, write, words, weights):
    old, new = tmp_path / "old", tmp_path / "new"
    for folder, offset in (old, 10.0), (new, 20.0):
        folder.mkdir()
        write(folder, offset)
    with serve(*words.split(), POLL, cwd=old) as server:
        assert server.ok(":predict", ONE) == {"predictions": [11]}
        for file in list(new.glob(weights)):
            file.rename(old / file.relative_to(new))
        eventually(lambda: server.ok(":predict", ONE) == {"predictions": [21]})


@pytest.mark.thorough
@pytest.mark.parametrize("broken", ["serving_default", "spin"])
def test_a_version_that_fails_where_the_old_one_ran_takes_no_traffic(model, tmp_path, broken):
    def diverged():
        x = v1.placeholder(tf.float32, [None])
        signatures = {"serving_default": ({"x": x}, {"y": x + 1}), "spin": spin_signature()}
        outputs = signatures[broken][1]
        outputs["z"] = tf.debugging.check_numerics(tf.Variable(float("nan")), "diverged")
        return signatures

    base = shutil.copytree(model, tmp_path / "base" / "1").parent
    with serve(base, POLL) as server:
        write_saved_model(tmp_path / "new", diverged).rename(base / "2")
        eventually(lambda: states(server).get("2", ("LOADING",))[0] != "LOADING")
        assert states(server) == {"2": ("END", "INVALID_ARGUMENT"), "1": ("AVAILABLE", "OK")}
        assert "diverged" in server.log()
        assert server.ok(":predict", ONE) == {"predictions": [11]}


@pytest.mark.thorough
def test_a_version_takes_no_traffic_if_a_signature_became_unsupported(model, tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None])
        return {
            "serving_default": ({"x": x}, {"y": x + 1}),
            "spin": ({"x": x}, {"y": v1.py_func(abs, [x], tf.float32)}),
        }

    base = shutil.copytree(model, tmp_path / "base" / "1").parent
    with serve(base, POLL) as server:
        write_saved_model(tmp_path / "new", build).rename(base / "2")
        eventually(lambda: states(server).get("2") == ("END", "UNIMPLEMENTED"))
        assert "the signature 'spin' cannot run" in server.log()
        assert server.ok(":predict", spin(3)) == {"outputs": 3}


@pytest.mark.thorough
def test_a_version_that_lacked_memory_is_tried_again(tmp_path):
    def write(path, offset):
        def build():
            x, steps = v1.placeholder(tf.float32, [None]), v1.placeholder(tf.int64, [])
            large = tf.range(5_000_000 + tf.cast(x[0], tf.int64))  # 40 MB
            held = tf.range(5_000_000 + steps % 2)
            count = tf.while_loop(lambda i: i < steps, lambda i: [i + 1], [held[0]])[0]
            return {
                "serving_default": ({"x": x}, {"y": tf.gather(large, tf.cast(x, tf.int64)) + offset}),
                "spin": ({"steps": steps}, {"count": tf.gather(held, count)}),
            }

        return write_saved_model(path, build)

    base, newer = write(tmp_path / "base" / "1", 10).parent, write(tmp_path / "newer", 20)
    with serve(base, POLL, "--max-memory=64M", "--streams=2", "--timeout=600") as server:
        idle = server.cpu_seconds()
        holder = send_and_wait_for_the_queue(server, spin(2**62), 0)
        eventually(lambda: server.cpu_seconds() > idle + 0.3)  # and so it has its tensor
        assert "--max-memory" in server.error(":predict", ONE)
        newer.rename(base / "2")
        eventually(lambda: states(server).get("2") == ("END", "INVALID_ARGUMENT"))
        assert "--max-memory" in server.log()
        holder.close()
        eventually(lambda: states(server)["2"] == ("AVAILABLE", "OK"))
        assert server.ok(":predict", ONE) == {"predictions": [21]}


def classifier(path, classes):
    def build():
        mean = tf.reduce_mean(v1.placeholder(tf.float32, [None, 4, 4, 3]), [1, 2])
        tf.nn.softmax(mean @ tf.ones([3, classes]) + tf.range(float(classes)))

    path.mkdir(parents=True)
    small_models.write_graph(path / "model.pb", build)
    return path


def test_a_version_takes_no_traffic_until_the_labels_fit(tmp_path):
    base, labels = classifier(tmp_path / "base" / "1", 2).parent, tmp_path / "labels.txt"
    labels.write_text("cat\ndog\n")
    picture = (DATA / "star.png").read_bytes()
    with serve(base, POLL, "--labels", labels, "--preprocess=unit") as server:
        classifier(tmp_path / "new", 3).rename(base / "2")
        eventually(lambda: states(server).get("2") == ("END", "INVALID_ARGUMENT"))
        assert "it has 2 names, and the model has 3" in server.log()
        assert server.ok(":predict", picture)["classes"][0]["name"] == "dog"
        for name in "bird", "fish":
            (tmp_path / "next").write_text(f"cat\ndog\n{name}\n")
            (tmp_path / "next").rename(labels)
            eventually(lambda name=name: server.ok(":predict", picture)["classes"][0]["name"] == name)
    labels.write_text("cat\n")
    assert "it has 1 names" in command_error("serve", DEMO / "retinanet.h5", "--labels", labels)


@pytest.mark.thorough
@pytest.mark.parametrize("form", ["folder", "with weights", "text", "renamed"])
def test_a_version_is_in_any_form_that_a_model_may_have(tmp_path, form):
    version = tmp_path / "1"
    version.mkdir()
    (version / "notes.txt").write_text("the best so far\n")
    model = keras.Sequential([keras.Input([]), keras.layers.Rescaling(2.0)])
    model.save(version / "model.keras")
    if form == "folder":
        with zipfile.ZipFile((version / "model.keras").rename(tmp_path / "packed")) as archive:
            archive.extractall(version)
    elif form == "with weights":
        model.save_weights(version / "model.weights.h5")
        (version / "pom.xml").write_text("<project/>")
    elif form == "text":
        (version / "model.keras").unlink()
        with tf.Graph().as_default() as graph:
            v1.placeholder(tf.float32, [None]) * 2
        tf.io.write_graph(graph, str(version), "frozen.pbtxt")
    else:
        (version / "model.keras").rename(version / "best")
    with serve(tmp_path) as server:
        assert server.ok(":predict", ONE) == {"predictions": [2]}


def test_a_numbered_folder_beside_a_model_is_a_version_only_if_it_holds_one(model, tmp_path):
    base = shutil.copytree(model, tmp_path / "base")
    (base / "2024").mkdir()
    with serve(base) as server:
        assert server.ok(":predict", ONE) == {"predictions": [11]}
    adder(base / "7", 20)
    with serve(base) as server:
        assert server.ok(":predict", ONE) == {"predictions": [21]}


def test_it_does_not_start_without_a_version(tmp_path):
    (tmp_path / "1").mkdir()
    small_models.unknown_ops(tmp_path / "1").rename(tmp_path / "1" / "model.pb")
    assert "Frobnicate" in command_error("serve", tmp_path, "--rest_api_port=0", status=3)
    shutil.copy(tmp_path / "1" / "model.pb", tmp_path / "1" / "old.pb")
    assert "several models" in command_error("serve", tmp_path, "--rest_api_port=0")
