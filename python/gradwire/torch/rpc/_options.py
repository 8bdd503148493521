import enum
from dataclasses import dataclass, field
from typing import Any

from ..._errors import InvalidError

MOST_WORKER_THREADS = 512


class BackendType(enum.Enum):
    TENSORPIPE = "gradwire"


@dataclass(kw_only=True)
class RpcBackendOptions:
    rpc_timeout: float = 60.0  # in seconds, or 0 for no limit
    init_method: str = "env://"


@dataclass(kw_only=True)
class TensorPipeRpcBackendOptions(RpcBackendOptions):
    """GRADWIRE_LINK takes the place of `_transports` and `_channels`, which are ignored."""

    num_worker_threads: int = 16
    device_maps: dict[str, dict[Any, Any]] | None = field(default_factory=dict)
    devices: list[Any] | None = field(default_factory=list)
    _transports: list[str] | None = None
    _channels: list[str] | None = None

    def set_device_map(self, to: str, device_map: dict[Any, Any]) -> None:
        self.device_maps = {**(self.device_maps or {}), to: device_map}

    def set_devices(self, devices: list[Any]) -> None:
        self.devices = devices


def checked(options: object) -> TensorPipeRpcBackendOptions:
    if options is None:
        return TensorPipeRpcBackendOptions()
    if not isinstance(options, TensorPipeRpcBackendOptions):
        raise TypeError(f"the options must be this module's TensorPipeRpcBackendOptions: {options}")
    if options.devices or any((options.device_maps or {}).values()):
        raise InvalidError("only tensors on the CPU can be sent, so there can be no device maps")
    if not options.rpc_timeout >= 0:
        raise InvalidError(f"rpc_timeout cannot be {options.rpc_timeout}")
    if options.num_worker_threads < 1:
        raise InvalidError(f"num_worker_threads cannot be {options.num_worker_threads}")
    return options
