from functools import partialmethod
from typing import Any, NoReturn, Self

import torch

from ..._errors import InvalidError
from .. import _runtime, rpc
from .._rref import RRef

Module = torch.nn.Module


def _parse(remote_device: str) -> tuple[str, torch.device]:
    """ "WORKER/DEVICE" or "rank:N/DEVICE", where the device is the CPU unless it is given."""
    worker, slash, device = remote_device.partition("/")
    rank = worker.removeprefix("rank:")
    if not worker or "/" in device or (slash and not device):
        raise InvalidError(f"a remote device is such as 'worker1/cpu', not {remote_device!r}")
    if rank != worker and rank.isdecimal():
        worker = _runtime.current().find(int(rank)).name
    return worker, torch.device(device or "cpu")


def _build(kind: Any, args: Any, kwargs: Any, device: torch.device) -> RRef[Module]:
    module = kind(*args, **kwargs)
    if not isinstance(module, Module):
        raise InvalidError(f"module_cls must give an instance of nn.Module, not of {type(module)}")
    return RRef(module.to(device))


def _moved(value: Any, device: torch.device) -> Any:
    return value.to(device) if isinstance(value, torch.Tensor) else value


def _forward(module: RRef[Module], device: torch.device, args: Any, kwargs: Any) -> Any:
    if device.type == "cpu":
        return module.local_value()(*args, **kwargs)
    args = [_moved(each, device) for each in args]
    result = module.local_value()(*args, **{k: _moved(v, device) for k, v in kwargs.items()})
    cpu = torch.device("cpu")
    return tuple(_moved(x, cpu) for x in result) if type(result) is tuple else _moved(result, cpu)


def _parameters_of(module: RRef[Module], recurse: bool) -> list[RRef[torch.nn.Parameter]]:
    return [RRef(parameter) for parameter in module.local_value().parameters(recurse)]


def _train(module: RRef[Module], mode: bool) -> None:
    module.local_value().train(mode)


class RemoteModule(Module):
    """A module that is built on another worker, and runs there. It can be passed in calls."""

    def __init__(
        self,
        remote_device: str,
        module_cls: type[Module],
        args: tuple[Any, ...] | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.on, self.device = _parse(remote_device)
        terms = module_cls, args or (), kwargs or {}, self.device
        self.module_rref: RRef[Module] = rpc.rpc_sync(self.on, _build, terms)

    @staticmethod
    def init_from_module_rref(remote_device: str, module_rref: RRef[Module]) -> "RemoteModule":
        """Another handle of a module that exists."""
        handle = RemoteModule.__new__(RemoteModule)
        Module.__init__(handle)
        handle.on, handle.device = _parse(remote_device)
        if handle.on != module_rref.owner_name():
            raise InvalidError(f"the module is on {module_rref.owner_name()}, not {handle.on}")
        handle.module_rref = module_rref
        return handle

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return rpc.rpc_sync(self.on, _forward, (self.module_rref, self.device, args, kwargs))

    def forward_async(self, *args: Any, **kwargs: Any) -> torch.futures.Future[Any]:
        return rpc.rpc_async(self.on, _forward, (self.module_rref, self.device, args, kwargs))

    def remote_parameters(self, recurse: bool = True) -> list[RRef[torch.nn.Parameter]]:
        return list(rpc.rpc_sync(self.on, _parameters_of, (self.module_rref, recurse)))

    def get_module_rref(self) -> RRef[Module]:
        return self.module_rref

    def train(self, mode: bool = True) -> Self:
        rpc.rpc_sync(self.on, _train, (self.module_rref, mode))
        return super().train(mode)

    def extra_repr(self) -> str:
        return f"{self.on}/{self.device}"


def _refuse(module: RemoteModule, name: str, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise InvalidError(
        f"{name}() is not supported for a RemoteModule, whose weights are on its owner: use "
        "remote_parameters(), or get_module_rref().rpc_sync()"
    )


# These would seem to work, and leave out the real module.
for _name in (
    "parameters named_parameters buffers named_buffers state_dict load_state_dict requires_grad_ "
    "zero_grad to cpu cuda half bfloat16 float double"
).split():
    setattr(RemoteModule, _name, partialmethod(_refuse, _name))
