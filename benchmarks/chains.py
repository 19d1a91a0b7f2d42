"""Times `thaw` on long chains of nodes, to show that its work grows in proportion to the graph."""

import argparse
import json
import resource
import statistics
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

THAW = Path(__file__).parents[1] / "build" / "thaw"
MOST_RATIO = 15  # of the times, for ten times the nodes
STACK_BYTES = 256 << 10
FLOAT, INT32 = 1, 3


# Protobuf is written by hand, as TensorFlow takes minutes to build such graphs.
def varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def shape(dims: list[int]) -> bytes:
    return b"".join(field(2, field(1, dim)) for dim in dims)


class Graph:
    """The nodes of a GraphDef or of a function. Its input `x` and every link of a chain are [?, 2, 2, 2]."""

    def __init__(self, is_function: bool = False) -> None:
        self.nodes: list[bytes] = []
        self.is_function = is_function
        self.library = b""
        self.shared: dict[str, str] = {}

    def add(self, op: str, *inputs: str, name: str = "", **attributes: bytes) -> str:
        name = name or f"n{len(self.nodes)}"
        node = field(1, name) + field(2, op) + b"".join(field(3, each) for each in inputs)
        for key, value in {"T": field(6, FLOAT), **attributes}.items():
            node += field(5, field(1, key) + field(2, value))
        self.nodes.append(node)
        return f"{name}:output:0" if self.is_function else name

    def constant(self, values: list[float], dims: list[int], dtype: int = FLOAT) -> str:
        data = struct.pack(f"<{len(values)}{'f' if dtype == FLOAT else 'i'}", *values)
        tensor = field(1, dtype) + field(2, shape(dims)) + field(4, data)
        return self.add("Const", dtype=field(6, dtype), value=field(8, tensor))

    def fresh(self) -> float:
        """A small number that no other node has, so that no two are merged."""
        return len(self.nodes) / 1e6

    def once(self, key: str, make: Callable[[], str]) -> str:
        if key not in self.shared:
            self.shared[key] = make()
        return self.shared[key]

    def ints(self, *values: int) -> str:
        return self.constant(list(values), [len(values)], INT32)

    def define(self, name: str, body: "Graph", result: str) -> bytes:
        """Adds a function of one tensor, and returns the attribute that names it."""
        signature = field(1, name) + field(2, field(1, "x") + field(3, FLOAT))
        signature += field(3, field(1, "y") + field(3, FLOAT))
        nodes = b"".join(field(3, node) for node in body.nodes)
        self.library += field(1, field(1, signature) + nodes + field(4, field(1, "y") + field(2, result)))
        return field(10, field(1, name))

    def call(self, function: bytes, x: str) -> str:
        types = field(1, field(6, FLOAT))
        return self.add("PartitionedCall", x, f=function, Tin=types, Tout=types)

    def to_bytes(self) -> bytes:
        return b"".join(field(1, node) for node in self.nodes) + field(2, self.library)


def dense(g: Graph, x: str) -> str:
    product = g.add("BatchMatMulV2", x, g.constant([1, g.fresh(), 0, 0.5], [2, 2]))
    return g.add("Relu", g.add("BiasAdd", product, g.constant([g.fresh(), 0], [2])))


def convolution(g: Graph, x: str) -> str:
    weights = g.constant([0.5, g.fresh(), 0, 0.5], [1, 1, 2, 2])
    sums = g.add("Conv2D", x, weights, strides=field(1, field(3, 1) * 4), padding=field(2, "SAME"))
    return g.add("Relu", g.add("AddV2", sums, x))


def predicate(g: Graph, x: str) -> str:
    return g.add("Greater", g.add("Sum", x, g.ints(0, 1, 2, 3)), g.constant([1e30], []))


def condition(g: Graph, x: str) -> str:
    switch = g.add("Switch", x, predicate(g, x))
    return g.add("Merge", g.add("Tanh", switch), g.add("Neg", f"{switch}:1"), N=field(3, 2))


def loop(g: Graph, x: str) -> str:
    key = f"loop{len(g.nodes)}"
    enter = g.add("Enter", x, frame_name=field(2, key))
    merge = g.add("Merge", enter, key, N=field(3, 2))
    goes_on = g.add("IsNan", g.add("Sum", merge, g.add("Identity", g.ints(0, 1, 2, 3), f"^{merge}")))
    switch = g.add("Switch", merge, g.add("LoopCond", goes_on))
    g.add("NextIteration", g.add("Tanh", f"{switch}:1"), name=key)
    return g.add("Exit", switch)


def call(g: Graph, x: str) -> str:
    if not g.library:
        body = Graph(is_function=True)
        g.define("step", body, body.add("Tanh", "x"))
    return g.call(field(10, field(1, "step")), x)


def variable(g: Graph, x: str) -> str:
    def start() -> str:
        handle = g.add("VarHandleOp", dtype=field(6, FLOAT), shape=field(7, shape([])), name="v")
        g.add("AssignVariableOp", handle, g.constant([0], []), dtype=field(6, FLOAT), name="v/Assign")
        return handle

    handle = g.once("v", start)
    write = g.add("AssignAddVariableOp", handle, g.constant([1], []), f"^{x}", dtype=field(6, FLOAT))
    return g.add("AddV2", x, g.add("ReadVariableOp", handle, f"^{write}", dtype=field(6, FLOAT)))


def assertion(g: Graph, x: str) -> str:
    check = g.add("Assert", g.add("LogicalNot", predicate(g, x)), x, T=field(1, field(6, FLOAT)))
    return g.add("Tanh", x, f"^{check}")


def halves(g: Graph, x: str) -> str:
    axis = g.constant([3], [], INT32)
    split = g.add("Split", axis, x, num_split=field(3, 2))
    return g.add("ConcatV2", f"{split}:1", split, axis, N=field(3, 2))


def cast(g: Graph, x: str) -> str:
    wide = g.add("Cast", x, SrcT=field(6, FLOAT), DstT=field(6, 2))
    return g.add("Cast", wide, SrcT=field(6, 2), DstT=field(6, FLOAT))


# What each adds to its chain, again and again.
LINKS: dict[str, Callable[[Graph, str], str]] = {
    "identities": lambda g, x: g.add("Identity", x),
    "negations": lambda g, x: g.add("Neg", x),
    "relus": lambda g, x: g.add("Relu", x),
    "ones": lambda g, x: g.add("AddV2", x, g.once("one", lambda: g.constant([1], []))),
    "equal_constants": lambda g, x: g.add("Mul", x, g.constant([1], [])),
    "elementwise": lambda g, x: g.add("Tanh", g.add("AddV2", x, g.constant([g.fresh()], []))),
    "fan_out": lambda g, x: g.add("AddV2", x, "x"),
    "diamonds": lambda g, x: g.add("Mul", g.add("Sigmoid", x), x),
    "folded": lambda g, x: g.add("AddV2", x, g.once("one", lambda: g.constant([1], []))),
    "matmuls": lambda g, x: g.add("BatchMatMulV2", x, g.once("w", lambda: g.constant([0, 1, 1, 0], [2, 2]))),
    "dense": dense,
    "convolutions": convolution,
    "transposes": lambda g, x: g.add("Transpose", x, g.ints(0, 2, 3, 1)),
    "transposed_tanh": lambda g, x: g.add("Tanh", g.add("Transpose", x, g.ints(0, 2, 3, 1))),
    "reshapes": lambda g, x: g.add("Reshape", x, g.add("Shape", x)),
    "halves": halves,
    "casts": cast,
    "control_edges": lambda g, x: g.add("Identity", "x", f"^{g.add('NoOp', f'^{x}')}"),
    "assertions": assertion,
    "variables": variable,
    "conditions": condition,
    "loops": loop,
    "calls": call,
}


def chain(link: str, nodes: int, g: Graph) -> str:
    last = g.constant([0] * 200, [100, 2]) if link == "folded" else "x"
    while len(g.nodes) < nodes:
        last = LINKS[link](g, last)
    return g.add("AddV2", "x", g.add("Max", last, g.ints(0))) if link == "folded" else last


def tensorflow_file(link: str, nodes: int, form: str) -> bytes:
    g = Graph()
    g.add("Placeholder", name="x", dtype=field(6, FLOAT), shape=field(7, shape([-1, 2, 2, 2])))
    if form == "function":
        body = Graph(is_function=True)
        last = g.call(g.define("chain", body, chain(link, nodes, body)), "x")
    else:
        last = chain(link, nodes, g)
    g.add("Identity", last, name="y")
    if form == "reversed":
        g.nodes.reverse()
    if form == "function":  # a SavedModel
        return field(1, 1) + field(2, field(1, field(4, "serve")) + field(2, g.to_bytes()))
    return g.to_bytes()


def keras_file(layers: int, form: str) -> bytes:
    config = {"name": "x", "batch_input_shape": [None, 2, 2, 2]}
    listed: list[dict[str, object]] = [
        {"class_name": "InputLayer", "name": "x", "config": config, "inbound_nodes": []}
    ]
    for i in range(layers):
        name, last = f"n{i}" if i < layers - 1 else "y", listed[-1]["name"]
        layer = {"class_name": "Activation", "name": name, "config": {"name": name, "activation": "tanh"}}
        listed.append({**layer, "inbound_nodes": [[[last, 0, 0, {}]]]})
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]} if form == "keras" else {}
    model = {"class_name": "Model" if ends else "Sequential", "keras_version": "2.2.4"}
    return json.dumps({**model, "config": {"name": "chain", "layers": listed, **ends}}).encode()


def cpu_seconds(*words: str | Path) -> float:
    """Of a command, on a stack so small that no recursion can follow a chain."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))

    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([THAW, *words, "--threads=1"], capture_output=True, text=True, preexec_fn=limit)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode != 0:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()[-300:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(link: str, form: str, nodes: int, folder: Path, timeout: float = 60) -> dict[str, float]:
    """The seconds of each command: writing the file if Thaw does that, and loading and running it."""
    model, feed = folder / f"{link}-{nodes}.{form}", folder / "x.npy"
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2, 2, 2)}".ljust(117) + "\n"
    feed.write_bytes(b"\x93NUMPY\1\0\x76\0" + header.encode() + struct.pack("<8f", *range(8)))
    is_keras, limit = form in ("keras", "sequential"), f"--timeout={timeout}"
    model.write_bytes(keras_file(nodes, form) if is_keras else tensorflow_file(link, nodes, form))
    if form == "page":
        return {"write": cpu_seconds("inspect", model, "--layers", "--html", folder / "page.html", limit)}
    if form == "verify":
        return {"run": cpu_seconds("verify", model, feed, limit)}
    seconds = {}
    if form in ("thaw", "onnx", "xml", "pb"):
        source = model.rename(folder / "source")
        seconds["write"] = cpu_seconds("convert", source, "-o", model, "--no-check", limit)
    return {**seconds, "run": cpu_seconds("run", model, feed, limit)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--links", default="identities,folded,elementwise,matmuls", help=f"all, or of {[*LINKS]}"
    )
    forms = "sorted, reversed, function, thaw, onnx, xml, pb, page, verify, keras, sequential"
    parser.add_argument("--forms", default="sorted,reversed", help=f"of {forms}")
    parser.add_argument("--nodes", type=int, default=20_000, help="of the shorter chain")
    parser.add_argument("--timeout", type=float, default=60)
    parser.add_argument("--keep", type=Path, help="a folder for the files")
    args = parser.parse_args()
    is_good = True
    print(f"{'link':16} {'form':10} {'step':6} {args.nodes:>8} {10 * args.nodes:>8}  ratio")
    for link in LINKS if args.links == "all" else args.links.split(","):
        for form in args.forms.split(","):
            with tempfile.TemporaryDirectory() as scratch:
                folder = args.keep or Path(scratch)
                try:
                    # A short run varies much, so its time is the mean of six around the long one.
                    sizes = [args.nodes] * 3 + [10 * args.nodes] + [args.nodes] * 3
                    shorts = [measure(link, form, nodes, folder, args.timeout) for nodes in sizes]
                    long = shorts.pop(3)
                except RuntimeError as error:
                    print(f"{link:16} {form:10} {error}", flush=True)
                    is_good = False
                    continue
            for step in long:
                seconds = statistics.mean(short[step] for short in shorts)
                ratio = long[step] / seconds
                is_good &= ratio <= MOST_RATIO
                print(
                    f"{link:16} {form:10} {step:6} {seconds:8.3f} {long[step]:8.3f} {ratio:6.1f}", flush=True
                )
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
