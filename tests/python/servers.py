"""Runs `thaw serve` on a free port of the loopback, and builds models for it."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import tensorflow as tf
from small_models import COMMAND, v1

PATIENCE = 120


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def encoded(body):
    return json.dumps(body).encode() if isinstance(body, dict) else body


def answer(connection):
    """The status and the body of a request that was sent, as JSON if it is that."""
    with contextlib.closing(connection):
        response = connection.getresponse()
        body = response.read()
    is_json = response.headers["Content-Type"] == "application/json"
    return response.status, json.loads(body) if is_json else body


class Server:
    def __init__(self, process, log):
        self.process = process
        self.log_file = log
        line = process.stdout.readline()
        assert line, self.log()
        urls = json.loads(line)
        self.page = urls["page"]
        self.port = urlsplit(self.page).port
        self.path = urlsplit(urls["model"]).path

    def log(self):
        with open(self.log_file.name) as file:
            return file.read()

    def send(self, target, body=None, headers=None, method=None):
        """A target that starts with ':', or is empty, follows the model's path."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        target = target if target.startswith("/") else self.path + target
        connection.request(
            method or ("GET" if body is None else "POST"), target, encoded(body), headers or {}
        )
        return connection

    def ask(self, *request, **options):
        return answer(self.send(*request, **options))

    def ok(self, *request, **options):
        status, body = self.ask(*request, **options)
        assert status == 200, body
        return body

    def error(self, *request, status=400, **options):
        given, body = self.ask(*request, **options)
        assert (given, list(body)) == (status, ["error"]), body
        return body["error"]

    def metric(self, name):
        return float(re.search(rf"^thaw_{name}{{.*}} (.*)$", self.ok("/metrics").decode(), re.M)[1])

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)


@contextlib.contextmanager
def serve(*words, **options):
    with tempfile.NamedTemporaryFile() as log:
        command = [COMMAND, "serve", "--json", "--rest_api_port=0", *map(str, words)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, **options) as process:
            try:
                server = Server(process, log)
                yield server
                process.terminate()
                assert process.wait(PATIENCE) == 0, server.log()
            finally:
                process.kill()


def write_saved_model(path, build):
    """`build` gives the inputs, the outputs and, if it is not predict, the method of each signature."""

    def describe(inputs, outputs, method="predict"):
        infos = [
            {key: v1.saved_model.build_tensor_info(each[key]) for key in each} for each in (inputs, outputs)
        ]
        return v1.saved_model.build_signature_def(*infos, f"tensorflow/serving/{method}")

    with tf.Graph().as_default(), v1.Session() as session:
        signatures = {name: describe(*parts) for name, parts in build().items()}
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=v1.tables_initializer())
        builder.save()
    return path


def spin_signature():
    """Counts up to `steps`, and so keeps a stream busy."""
    steps = v1.placeholder(tf.int64, [])
    return {"steps": steps}, {"count": tf.while_loop(lambda i: i < steps, lambda i: [i + 1], [steps * 0])[0]}


def spin(steps):
    return {"signature_name": "spin", "inputs": steps}


def behind_a_spin(server, bodies, then=lambda: None):
    """The answers to requests that were all in the queue of a one-stream server when `then` was called."""
    for steps in (200_000 * 4**i for i in range(8)):
        busy = server.send(":predict", spin(steps))
        busy.sock.setblocking(False)

        def is_over(busy=busy):
            with contextlib.suppress(BlockingIOError):
                return busy.sock.recv(1, socket.MSG_PEEK)

        server.ok("/health")  # and so the spin has been read
        eventually(lambda: server.metric("queued_requests") == 0)
        waiting = []
        for sent, body in enumerate(bodies, 1):
            waiting.append(server.send(":predict", body))
            eventually(lambda sent=sent: is_over() or server.metric("queued_requests") == sent)
        if is_in_time := not is_over():
            then()
        busy.sock.settimeout(PATIENCE)
        assert answer(busy) == (200, {"outputs": steps})
        answers = [answer(each) for each in waiting]
        if is_in_time:
            return answers
    raise AssertionError("the requests never got into the queue together")
