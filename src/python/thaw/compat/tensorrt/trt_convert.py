"""TensorFlow's `trt_convert`, of 1.15 and of 2.17, with Thaw in the place of TensorRT."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import tensorflow as tf

from ..._errors import InputError
from .. import _note
from ._calibration import engine_inputs, narrow
from ._engines import Converter
from ._function_models import convert_function
from ._graphs import GraphDef, needed_by
from ._session_models import SessionModel, convert_graph_def, convert_saved_model
from ._signatures import in_order, input_keys, save_with

__all__ = [
    "DEFAULT_TRT_CONVERSION_PARAMS",
    "DEFAULT_TRT_MAX_WORKSPACE_SIZE_BYTES",
    "PROFILE_STRATEGY_IMPLICIT_BATCH_MODE_COMPATIBLE",
    "PROFILE_STRATEGY_OPTIMAL",
    "PROFILE_STRATEGY_RANGE",
    "PROFILE_STRATEGY_RANGE_OPTIMAL",
    "TrtConversionParams",
    "TrtGraphConverter",
    "TrtGraphConverterV2",
    "TrtPrecisionMode",
    "create_inference_graph",
]

_Folder: TypeAlias = str | os.PathLike[str]
_Method = TypeVar("_Method", bound=Callable[..., None])

DEFAULT_TRT_MAX_WORKSPACE_SIZE_BYTES = 1 << 30

PROFILE_STRATEGY_RANGE = "Range"
PROFILE_STRATEGY_OPTIMAL = "Optimal"
PROFILE_STRATEGY_RANGE_OPTIMAL = "Range+Optimal"
PROFILE_STRATEGY_IMPLICIT_BATCH_MODE_COMPATIBLE = "ImplicitBatchModeCompatible"


class TrtPrecisionMode:
    FP32 = "FP32"
    FP16 = "FP16"
    INT8 = "INT8"

    @staticmethod
    def supported_precision_modes() -> list[str]:
        return ["FP32", "FP16", "INT8", "fp32", "fp16", "int8"]


class TrtConversionParams(NamedTuple):
    """Only `precision_mode`, `minimum_segment_size` and `use_calibration` have any effect."""

    max_workspace_size_bytes: int = DEFAULT_TRT_MAX_WORKSPACE_SIZE_BYTES
    precision_mode: str = TrtPrecisionMode.FP32
    minimum_segment_size: int = 3
    maximum_cached_engines: int = 1
    use_calibration: bool = True
    allow_build_at_runtime: bool = True
    rewriter_config_template: Any = None
    is_dynamic_op: bool = True
    max_batch_size: int = 1


DEFAULT_TRT_CONVERSION_PARAMS = TrtConversionParams()


def _without_session_config(init: _Method) -> _Method:
    """TensorFlow 2 dropped the sixth parameter, so a number there is the seventh."""

    @functools.wraps(init)
    def either(self: object, *args: Any, **keywords: Any) -> None:
        if len(args) > 5 and isinstance(args[5], int):
            args = (*args[:5], None, *args[5:])
        init(self, *args, **keywords)

    return cast(_Method, either)


class TrtGraphConverter:
    """Converts a GraphDef, or a SavedModel as a TensorFlow 1 session loads it."""

    @_without_session_config
    def __init__(
        self,
        input_saved_model_dir: _Folder | None = None,
        input_saved_model_tags: Sequence[str] | None = None,
        input_saved_model_signature_key: str | None = None,
        input_graph_def: GraphDef = None,
        nodes_blacklist: Iterable[Any] | None = None,
        session_config: Any = None,
        max_batch_size: int = 1,
        max_workspace_size_bytes: int = DEFAULT_TRT_MAX_WORKSPACE_SIZE_BYTES,
        precision_mode: str = TrtPrecisionMode.FP32,
        minimum_segment_size: int = 3,
        is_dynamic_op: bool = False,
        maximum_cached_engines: int = 1,
        use_calibration: bool = True,
        *,
        nodes_denylist: Iterable[Any] | None = None,
    ) -> None:
        if (input_graph_def is None) == (not input_saved_model_dir):
            raise InputError("give either input_graph_def or input_saved_model_dir")
        self._graph, self._folder = input_graph_def, Path(input_saved_model_dir or "")
        self._tags = input_saved_model_tags or [tf.saved_model.SERVING]
        self._key = input_saved_model_signature_key
        self._denied = _names(nodes_blacklist) + _names(nodes_denylist)
        self._outputs: list[str] = []
        self._converter = _converter(precision_mode, minimum_segment_size)
        self._is_int8 = _precision(precision_mode) == "int8"
        self._needs_calibration = self._is_int8 and use_calibration
        self._converted: SessionModel | None = None
        _note_idle(
            session_config=session_config is not None,
            max_batch_size=max_batch_size != 1,
            max_workspace_size_bytes=max_workspace_size_bytes != DEFAULT_TRT_MAX_WORKSPACE_SIZE_BYTES,
            is_dynamic_op=is_dynamic_op,
            maximum_cached_engines=maximum_cached_engines != 1,
        )

    def convert(self) -> GraphDef:
        """The converted GraphDef. What became of its nodes goes to stderr."""
        if self._converted is None:
            choices = self._outputs, self._denied, self._converter
            if self._graph is None:
                self._converted = convert_saved_model(self._folder, self._tags, self._key, *choices)
            else:
                self._converted = convert_graph_def(self._graph, *choices)
            _report(self._converter)
            if self._is_int8 and not self._needs_calibration:
                narrow(self._converted.meta.graph_def, self._converter.outermost, [])
        return self._converted.meta.graph_def

    def calibrate(
        self,
        fetch_names: Iterable[str],
        num_runs: int,
        feed_dict_fn: Callable[[], Mapping[str, Any]] | None = None,
        input_map_fn: Callable[[], Mapping[str, Any]] | None = None,
    ) -> GraphDef:
        """The GraphDef with the engines that `fetch_names` need in INT8."""
        if self._converted is None or not self._needs_calibration:
            raise InputError("calibrate() is called once, after convert(), with INT8 and use_calibration")
        if (feed_dict_fn is None) == (input_map_fn is None) or num_runs < 1:
            raise InputError("give either feed_dict_fn or input_map_fn, and at least one run")
        graph = self._converted.meta.graph_def
        engines = needed_by(graph, _names(fetch_names)).intersection(self._converter.outermost)
        narrow(
            graph,
            engines,
            self._converted.sample(engine_inputs(graph, engines), num_runs, feed_dict_fn, input_map_fn),
        )
        self._needs_calibration = False
        return graph

    def save(self, output_saved_model_dir: _Folder) -> None:
        """Writes a SavedModel into a new or empty folder."""
        if self._converted is None or self._needs_calibration:
            raise InputError(f"call {'calibrate' if self._converted else 'convert'}() before save()")
        self._converted.save(Path(output_saved_model_dir))


class TrtGraphConverterV2:
    """Converts one signature of a SavedModel, as TensorFlow 2 loads it."""

    def __init__(
        self,
        input_saved_model_dir: _Folder | None = None,
        input_saved_model_tags: Sequence[str] | None = None,
        input_saved_model_signature_key: str | None = None,
        use_dynamic_shape: bool | TrtConversionParams | None = None,
        dynamic_shape_profile_strategy: str | None = None,
        max_workspace_size_bytes: int = DEFAULT_TRT_MAX_WORKSPACE_SIZE_BYTES,
        precision_mode: str = TrtPrecisionMode.FP32,
        minimum_segment_size: int = 3,
        maximum_cached_engines: int = 1,
        use_calibration: bool = True,
        allow_build_at_runtime: bool = True,
        conversion_params: TrtConversionParams | None = None,
    ) -> None:
        if not input_saved_model_dir:
            raise InputError("give input_saved_model_dir")
        # In TensorFlow 1.15 they were the fourth parameter.
        if isinstance(use_dynamic_shape, tuple):
            conversion_params, use_dynamic_shape = use_dynamic_shape, None
        params = conversion_params or TrtConversionParams(
            max_workspace_size_bytes,
            precision_mode,
            minimum_segment_size,
            maximum_cached_engines,
            use_calibration,
            allow_build_at_runtime,
        )
        self._folder = os.fspath(input_saved_model_dir)
        self._tags = input_saved_model_tags or [tf.saved_model.SERVING]
        self._key = input_saved_model_signature_key or tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
        self._converter = _converter(params.precision_mode, params.minimum_segment_size)
        self._is_int8 = _precision(params.precision_mode) == "int8"
        self._needs_calibration = self._is_int8 and params.use_calibration
        self._model: Any = None
        self._converted: Any = None
        defaults = DEFAULT_TRT_CONVERSION_PARAMS._asdict()
        del defaults["precision_mode"], defaults["minimum_segment_size"], defaults["use_calibration"]
        _note_idle(
            use_dynamic_shape=use_dynamic_shape is not None,
            dynamic_shape_profile_strategy=dynamic_shape_profile_strategy is not None,
            **{name: getattr(params, name, default) != default for name, default in defaults.items()},
        )

    def convert(self, calibration_input_fn: Callable[[], Iterable[Any]] | None = None) -> Any:
        """The converted signature, as a function. What became of its nodes goes to stderr."""
        if self._needs_calibration != (calibration_input_fn is not None):
            raise InputError("calibration_input_fn is needed with INT8 and use_calibration, and only then")
        if self._converted is None:
            self._model = tf.saved_model.load(self._folder, self._tags)
            signatures = self._model.signatures
            if self._key not in signatures:
                raise InputError(
                    f"{self._folder} has no signature {self._key!r}; its signatures are {sorted(signatures)}"
                )
            samples = calibration_input_fn() if calibration_input_fn else []
            self._converted = convert_function(
                signatures, self._key, self._converter, samples if self._is_int8 else None
            )
            _report(self._converter)
        return self._converted

    def build(self, input_fn: Callable[[], Iterable[Any]]) -> None:
        """Runs the converted signature on each list, dictionary or single tensor that `input_fn` yields."""
        self._require_converted("build")
        for feeds in input_fn():
            self._converted(*in_order(feeds, input_keys(self._model.signatures[self._key])))

    def save(
        self, output_saved_model_dir: _Folder, save_gpu_specific_engines: bool = True, options: Any = None
    ) -> None:
        """Writes the SavedModel with the converted signature in the place of the original."""
        self._require_converted("save")
        _note_idle(save_gpu_specific_engines=not save_gpu_specific_engines)
        save_with(self._model, {self._key: self._converted}, os.fspath(output_saved_model_dir), options)

    def summary(
        self, line_length: int = 160, detailed: bool = True, print_fn: Callable[[str], Any] | None = None
    ) -> None:
        """Prints the engines, and why each other node is in none. Only `detailed` names them all."""
        self._require_converted("summary")
        for line in self._converter.report(detailed):
            (print_fn or print)(line)

    def _require_converted(self, method: str) -> None:
        if self._converted is None:
            raise InputError(f"call convert() before {method}()")


def create_inference_graph(
    input_graph_def: GraphDef,
    outputs: Iterable[Any] | None,
    max_batch_size: int = 1,
    max_workspace_size_bytes: int = DEFAULT_TRT_MAX_WORKSPACE_SIZE_BYTES,
    precision_mode: str = TrtPrecisionMode.FP32,
    minimum_segment_size: int = 3,
    is_dynamic_op: bool = False,
    maximum_cached_engines: int = 1,
    input_saved_model_dir: _Folder | None = None,
    input_saved_model_tags: Sequence[str] | None = None,
    input_saved_model_signature_key: str | None = None,
    output_saved_model_dir: _Folder | None = None,
    session_config: Any = None,
) -> GraphDef:
    """Converts a GraphDef or, if that is None, a SavedModel, whose `outputs` may be None."""
    converter = TrtGraphConverter(
        input_saved_model_dir,
        input_saved_model_tags,
        input_saved_model_signature_key,
        input_graph_def,
        session_config=session_config,
        max_batch_size=max_batch_size,
        max_workspace_size_bytes=max_workspace_size_bytes,
        precision_mode=precision_mode,
        minimum_segment_size=minimum_segment_size,
        is_dynamic_op=is_dynamic_op,
        maximum_cached_engines=maximum_cached_engines,
        use_calibration=False,
    )
    converter._outputs = _names(outputs)
    graph = converter.convert()
    if output_saved_model_dir:
        converter.save(output_saved_model_dir)
    return graph


def _names(items: Iterable[Any] | None) -> list[str]:
    """Of tensors, operations or names."""
    items = [items] if isinstance(items, str) else items or []
    return [tf.compat.as_str(getattr(item, "name", item)) for item in items]


def _precision(precision_mode: str) -> str:
    precision: str = tf.compat.as_str(precision_mode).lower()
    if precision not in ("fp32", "fp16", "int8"):
        raise InputError(f"there is no precision_mode {precision_mode!r}; use FP32, FP16 or INT8")
    return precision


def _converter(precision_mode: str, minimum_segment_size: int) -> Converter:
    """INT8 engines start in FP32, to be calibrated."""
    return Converter(minimum_segment_size, _precision(precision_mode).replace("int8", "fp32"))


def _note_idle(**is_given: bool) -> None:
    if names := [name for name, given in is_given.items() if given]:
        _note(f"{', '.join(names)}: no effect, as Thaw's engines take any shape and need no tuning")


def _report(converter: Converter) -> None:
    print("thaw:", "\n".join(converter.report()), file=sys.stderr)
