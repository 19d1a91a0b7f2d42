"""Narrows engines to int8, each from samples of its own inputs."""

import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import InputError, UnsupportedError
from ..._model import load
from .. import _note
from ._graphs import CONTROL, GraphDef, NodeDef, Port, v1


def engine_inputs(graph: GraphDef, engines: Collection[str]) -> dict[str, list[str]]:
    """The tensors to fetch for one sample."""
    ports = {node.name: map(Port.parse, node.input) for node in graph.node if node.name in engines}
    return {name: [f"{p.node}:{p.slot}" for p in ports[name] if p.slot != CONTROL] for name in ports}


def narrow(graph: GraphDef, engines: Collection[str], samples: Sequence[Mapping[str, Sequence[Any]]]) -> None:
    """Gives the engines int8 plans for models. Without samples, only their FakeQuant ranges are used."""
    for node in graph.node:
        if node.name not in engines:
            continue
        try:
            with tempfile.TemporaryDirectory() as folder:
                _narrow(node, [sample[node.name] for sample in samples], Path(folder))
        except (InputError, UnsupportedError) as error:
            reason = str(error).removeprefix(f"{folder}/model.pb: ")
            if not samples and "--calibrate" in reason:
                reason = "it has no FakeQuant ops; calibrate it with TrtGraphConverter or TrtGraphConverterV2"
            _note(f"{node.name} stays in FP32: {reason}")


def _narrow(engine: NodeDef, samples: list[Sequence[Any]], folder: Path) -> None:
    source, plan, arrays = folder / "model.pb", folder / "model.thaw", folder / "samples.npz"
    source.write_bytes(engine.attr["model"].s)
    if samples:
        record = v1.GraphDef.FromString(engine.attr["model"].s).node[-1]
        names = [name.decode() for name in record.attr["_thaw_inputs"].list.s[::2]]
        stacks: dict[str, Any] = dict(zip(names, _stacked(engine.name, samples), strict=True))
        np.savez(arrays, **stacks)
    model = load(source, precision="int8", calibrate=arrays if samples else None)
    model.save(plan)
    engine.attr["model"].s = plan.read_bytes()
    if model.measured_error is not None:
        _note(f"{engine.name} in INT8 is off by up to {model.measured_error:.1%} of its largest output")


def _stacked(engine: str, samples: list[Sequence[Any]]) -> list[Any]:
    shapes = [tuple(map(np.shape, sample)) for sample in samples]
    usual, count = Counter(shapes).most_common(1)[0]
    if count < len(samples):
        _note(f"{engine} is calibrated on the {count} of {len(samples)} samples with the commonest shape")
    alike = [sample for sample, shape in zip(samples, shapes, strict=True) if shape == usual]
    stacks = [np.stack(arrays) for arrays in zip(*alike, strict=True)]
    return [stack.astype(bytes) if stack.dtype == object else stack for stack in stacks]
