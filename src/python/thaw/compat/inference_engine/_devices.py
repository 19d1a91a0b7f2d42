"""The two ways to a device. Every device is Thaw's CPU, and no plugin's or extension's path is opened."""

import platform
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import thaw

from .. import _note
from ._network import File, IENetwork
from ._requests import ExecutableNetwork, find_metric, look_up

_DEVICES = ["CPU", "GPU", "MYRIAD", "HDDL", "FPGA", "GNA", "HETERO", "MULTI", "AUTO"]
_THREADS = "CPU_THREADS_NUM"


class Version(NamedTuple):
    major: int
    minor: int
    build_number: str
    description: str


def get_version() -> str:
    """The API's version, and then Thaw's."""
    return f"2.1.thaw-{thaw.__version__}"


def _choose_device(device: str) -> None:
    kind = device.upper().replace(".", ":").partition(":")[0].strip()
    if kind not in _DEVICES:
        raise thaw.InputError(f"there is no device {device!r}; use CPU")
    if kind != "CPU":
        _note(f"the device {device} is ignored; Thaw runs the network on the CPU")


def _configured(earlier: Mapping[str, str], config: Mapping[str, str] | None) -> dict[str, str]:
    for key, value in (config or {}).items():
        if key != _THREADS:
            _note(f"the setting {key} is ignored; of these Thaw uses only {_THREADS}")
        elif not str(value).isdecimal():
            raise thaw.InputError(f"{_THREADS} takes a whole number, not {value!r}")
    return {_THREADS: "0", **earlier, **(config or {})}


def _ignore_code(what: str) -> None:
    _note(f"{what} is ignored; Thaw needs no plugin or extension, and opens none")


class IEPlugin:
    """The API of 2018 and 2019."""

    def __init__(self, device: str, plugin_dirs: object = None) -> None:
        _choose_device(device)
        if plugin_dirs:
            _ignore_code("plugin_dirs")
        self.device = device
        self.version = get_version()
        self._config: dict[str, str] = {}

    def add_cpu_extension(self, extension_path: object) -> None:
        _ignore_code("add_cpu_extension")

    def set_config(self, config: Mapping[str, str]) -> None:
        self._config = _configured(self._config, config)

    def set_initial_affinity(self, net: IENetwork) -> None:
        _note("set_initial_affinity is ignored; every layer runs on the CPU")

    def get_supported_layers(self, net: IENetwork) -> set[str]:
        """All of them, as reading a network with any other fails."""
        return set(net.layers)

    def load(
        self, network: IENetwork, num_requests: int = 1, config: Mapping[str, str] | None = None
    ) -> ExecutableNetwork:
        return ExecutableNetwork(network, num_requests, _configured(self._config, config))


class IECore:
    """The API from 2019 R2 on."""

    def __init__(self, xml_config_file: object = "") -> None:
        if xml_config_file:
            _ignore_code("xml_config_file")
        self._config = _configured({}, None)

    @property
    def available_devices(self) -> list[str]:
        return ["CPU"]

    def read_network(self, model: File, weights: File = "", init_from_buffer: bool = False) -> IENetwork:
        return IENetwork(model, weights, init_from_buffer)

    def load_network(
        self,
        network: IENetwork | File,
        device_name: str = "CPU",
        config: Mapping[str, str] | None = None,
        num_requests: int = 1,
    ) -> ExecutableNetwork:
        _choose_device(device_name)
        read = network if isinstance(network, IENetwork) else IENetwork(network)
        return ExecutableNetwork(read, num_requests, _configured(self._config, config))

    def query_network(
        self, network: IENetwork, device_name: str, config: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Every layer, as reading a network with an unsupported one fails."""
        return dict.fromkeys(network.layers, "CPU")

    def import_network(self, model_file: File, *args: object, **keywords: object) -> NoReturn:
        raise thaw.UnsupportedError("a network compiled for a device cannot be read; read its IR instead")

    def add_extension(self, extension_path: object, device_name: str = "CPU") -> None:
        _ignore_code("add_extension")

    def register_plugin(self, plugin_name: object, device_name: str = "") -> None:
        _ignore_code("register_plugin")

    def register_plugins(self, xml_config_file: object) -> None:
        _ignore_code("register_plugins")

    def unregister_plugin(self, device_name: str) -> None:
        _ignore_code("unregister_plugin")

    def set_config(self, config: Mapping[str, str], device_name: str = "CPU") -> None:
        self._config = _configured(self._config, config)

    def get_config(self, device_name: str, config_name: str) -> Any:
        return look_up(self._config, config_name)

    def get_metric(self, device_name: str, metric_name: str) -> Any:
        metrics = {"FULL_DEVICE_NAME": f"Thaw on {platform.machine()}", "OPTIMIZATION_CAPABILITIES": ["FP32"]}
        return find_metric(metrics, self._config, metric_name)

    def get_versions(self, device_name: str) -> dict[str, Version]:
        return {device_name: Version(2, 1, f"thaw-{thaw.__version__}", "Thaw")}
