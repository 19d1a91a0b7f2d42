"""Times one Network in PyTorch, from a numpy array on the host to numpy arrays on the host, as Thaw is timed.

It saves its answers, prints a line, and waits for one before it times anything, so that several can compile
at once and still be timed alone.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from networks import (
    CANDIDATES,
    DETECTIONS,
    MASKED,
    NORM_EPSILON,
    OVERLAP,
    PIXEL_MEAN,
    PIXEL_SCALE,
    Array,
    Layer,
    Network,
)
from torch.nn import functional

Tensor: TypeAlias = torch.Tensor
Function = Callable[..., Any]


def channels_first(function: Function) -> Function:
    """The permutations are views, so PyTorch sees its channels_last format."""
    return lambda x: function(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def attend(heads: int, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    split = [x.view(1, len(x), heads, -1).transpose(1, 2) for x in (q, k, v)]
    return functional.scaled_dot_product_attention(*split, mask).transpose(1, 2).reshape(q.shape)


class Model:
    def __init__(self, network: Network, device: str, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.weights: dict[int, Tensor] = {}
        place = {layer: i for i, layer in enumerate(network.layers)}
        self.outputs = [place[layer] for layer in network.outputs]
        last_use = {each: layer for layer in network.layers for each in layer.inputs}
        self.steps = [
            (
                self.function_of(layer),
                [place[each] for each in layer.inputs],
                [place[each] for each in layer.inputs if last_use[each] is layer],
            )
            for layer in network.layers[1:]
        ]
        self.is_detector = network.anchors is not None
        if self.is_detector:
            from torchvision.ops import nms

            self.nms = nms
            self.anchors = torch.from_numpy(network.anchors).to(device)
            self.sides = (self.anchors[:, 2:] - self.anchors[:, :2]).repeat(1, 2)

    def weight(self, name: str, array: Array) -> Tensor:
        if id(array) not in self.weights:
            tensor = torch.from_numpy(array).to(self.device, self.dtype)
            if tensor.dim() == 4:
                tensor = tensor.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
            elif name == "kernel":
                tensor = tensor.t().contiguous()
            self.weights[id(array)] = tensor
        return self.weights[id(array)]

    def function_of(self, layer: Layer) -> Function:
        a = {k: self.weight(k, v) if isinstance(v, np.ndarray) else v for k, v in layer.attributes.items()}
        shape, dtype, margin = layer.shape, self.dtype, a.get("size", 0) // 2
        functions: dict[str, Function] = {
            "prepare": lambda x: (x.to(dtype) - PIXEL_MEAN) * PIXEL_SCALE,
            "conv": channels_first(
                lambda x: functional.conv2d(x, a["kernel"], a["bias"], a["stride"], margin)
            ),
            "max_pool": channels_first(lambda x: functional.max_pool2d(x, a["size"], a["stride"], margin)),
            "resize": channels_first(lambda x: functional.interpolate(x, shape[1:3])),
            "relu": torch.relu,
            "sigmoid": torch.sigmoid,
            "gelu": functional.gelu,
            "add": torch.add,
            "concat": lambda *parts: torch.cat(parts, a["axis"]),
            "reshape": lambda x: x.reshape(shape),
            "mean": lambda x: x.mean((1, 2)),
            "dense": lambda x: functional.linear(x, a["kernel"], a["bias"]),
            "embed": lambda x: functional.embedding(x, a["words"]) + a["positions"],
            "mask": lambda x: (x == 0).to(dtype).view(shape) * MASKED,
            "layer_norm": lambda x: functional.layer_norm(x, shape[-1:], a["scale"], a["bias"], NORM_EPSILON),
            "attention": lambda *operands: attend(a["heads"], *operands),
        }
        return functions[layer.op]

    def static_part(self, x: Tensor) -> dict[str, Tensor]:
        """All whose shapes do not depend on the data, which a CUDA graph can hold."""
        values = [x]
        for function, inputs, finished in self.steps:
            values.append(function(*[values[i] for i in inputs]))
            for i in finished:
                values[i] = None
        if not self.is_detector:
            return {f"output_{i}": values[each].float() for i, each in enumerate(self.outputs)}
        offsets, classes = (values[each] for each in self.outputs)
        scores, best = classes.amax(1).topk(min(CANDIDATES, len(classes)))
        boxes = self.anchors[best] + offsets[best].float() * self.sides[best]
        return {"boxes": boxes, "scores": scores.float(), "labels": classes[best].argmax(1).int()}

    def finish(self, results: dict[str, Tensor]) -> dict[str, Tensor]:
        if not self.is_detector:
            return results
        kept = self.nms(results["boxes"], results["scores"], OVERLAP)[:DETECTIONS]
        return {name: result[kept] for name, result in results.items()}


def captured(work: Callable[[], dict[str, Tensor]]) -> Callable[[], dict[str, Tensor]]:
    # cuDNN's search, and compilation, must be over before the capture.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()

    def replay() -> dict[str, Tensor]:
        graph.replay()
        return results

    return replay


def make_runner(model: Model, feed: Array, mode: str) -> Callable[[], dict[str, Array]]:
    """Both copies go through pinned memory, as Thaw's do."""
    on_gpu = model.device == "cuda"
    source = torch.from_numpy(feed)
    staged = source.pin_memory() if on_gpu else source.clone()
    on_device = source.to(model.device, copy=True)
    static_part = model.static_part
    if mode == "compile":
        static_part = torch.compile(static_part, fullgraph=True, dynamic=False)

    def work() -> dict[str, Tensor]:
        return static_part(on_device)

    start = captured(work) if on_gpu and mode != "eager" else work

    def run() -> dict[str, Array]:
        on_device.copy_(staged.copy_(source), non_blocking=True)
        # A copy to the host that does not block takes its memory from PyTorch's pinned pool.
        results = {
            name: result.to("cpu", non_blocking=True) for name, result in model.finish(start()).items()
        }
        if on_gpu:
            torch.cuda.current_stream().synchronize()
        return {name: result.numpy().copy() for name, result in results.items()}

    return run


def latencies(run: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("network", "precision", "mode", "answers"):
        parser.add_argument(name)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--small", action="store_true")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    device = "cpu" if args.small and not torch.cuda.is_available() else "cuda"
    network = Network(args.network, args.small)

    start = time.perf_counter()
    model = Model(network, device, torch.float16 if args.precision == "fp16" else torch.float32)
    run = make_runner(model, network.feed, args.mode)
    answers: dict[str, Any] = run()
    first = time.perf_counter() - start
    np.savez(args.answers, **answers)
    print("ready", flush=True)
    input()
    latencies(run, args.seconds / 10)
    print("timed", statistics.median(latencies(run, args.seconds)), first)


if __name__ == "__main__":
    main()
