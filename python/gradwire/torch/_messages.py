"""Objects as a message: a pickle, and beside it the tensors and references that it names."""

import io
import pickle
import types
from collections.abc import Callable, Container, Iterable
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
import torch

from .. import _core
from .._errors import InvalidError
from .._references import Reference
from . import _weights
from ._graph import Share

Parts = list[Any]
Call = tuple[Callable[..., Any], Any, Any]  # with its arguments and its keywords

_WIRE_TYPES = frozenset(
    [torch.float16, torch.float32, torch.float64, torch.int32, torch.int64, torch.uint8, torch.bool]
)
_PLAIN = frozenset([type(None), bool, int, float, types.FunctionType])  # pickled with no help
_MOST_DIMENSIONS = 8
_LEAST_LENT_BYTES = 512 << 10  # less is copied in the time that a loan takes to end

_arriving: ContextVar[tuple[Parts, Share | None]] = ContextVar("gradwire message")


class Referring:
    """It travels as one of gradwire's references."""

    def _as_reference(self) -> Reference:
        raise NotImplementedError

    @classmethod
    def _from_reference(cls, reference: Reference) -> Self:
        raise NotImplementedError


def _referring(kind: type[Referring], index: int) -> Referring:
    return kind._from_reference(_arriving.get()[0][index])


def _tensor(index: int) -> torch.Tensor:
    return torch.from_numpy(_arriving.get()[0][index])


def _edge(index: int) -> torch.Tensor:
    parts, share = _arriving.get()
    return share.receive(parts[index]) if share else _tensor(index).requires_grad_()


def _parameter(data: torch.Tensor, learns: bool, attributes: dict[str, Any]) -> torch.Tensor:
    parameter = torch.nn.Parameter(data, learns)
    vars(parameter).update(attributes)
    return parameter


def _from_bytes(data: torch.Tensor, dtype: torch.dtype, shape: torch.Size) -> torch.Tensor:
    return data.view(dtype).view(shape).detach() if len(data) else torch.empty(shape, dtype=dtype)


def _sparse(indices: Any, values: Any, shape: torch.Size, is_coalesced: bool) -> torch.Tensor:
    return torch.sparse_coo_tensor(
        indices, values, shape, is_coalesced=is_coalesced, check_invariants=False
    )


def _steady(tensor: torch.Tensor) -> torch.Tensor:
    """Detached. Of a weight it is a copy, since an optimizer may be about to change that."""
    base = tensor if tensor._base is None else tensor._base
    if not (base.requires_grad and base.is_leaf):
        return tensor.detach()
    with _weights.reading:
        return tensor.detach().clone()


def _packed(tensor: torch.Tensor) -> torch.Tensor:
    return _steady(tensor).resolve_neg().contiguous()


class _Packer(pickle.Pickler):
    """Each case is reduced to simpler tensors, by ops through which their gradients come back."""

    parts: Parts
    share: Share | None
    # In a context, by their ids: modules' parameters, which travel as copies, and the edges.
    copied: set[int]
    edges: set[int]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._reduce_tensor(value)
        if isinstance(value, Referring):
            return _referring, (type(value), self._attach(value._as_reference()._handle))
        if self.share and isinstance(value, torch.nn.Module):
            self.copied.update(map(id, value._parameters.values()))
        return NotImplemented

    def _attach(self, part: Any) -> int:
        self.parts.append(part)
        return len(self.parts) - 1

    def _reduce_tensor(self, tensor: torch.Tensor) -> Any:
        if not tensor.is_cpu and not tensor.is_meta:
            raise InvalidError(f"a tensor on {tensor.device} cannot be sent: move it to the CPU")
        is_edge = bool(self.share and tensor.requires_grad)
        is_edge = is_edge and id(tensor) not in self.copied
        if is_edge and isinstance(tensor, torch.nn.Parameter):
            self.edges.add(id(tensor))
        if (
            type(tensor) not in (torch.Tensor, torch.nn.Parameter)
            or tensor.layout not in (torch.strided, torch.sparse_coo)
            or (tensor.is_quantized or tensor.is_nested or tensor.is_meta)
        ):
            if is_edge:
                kind = f"{type(tensor).__name__} of layout {tensor.layout} on {tensor.device}"
                raise InvalidError(f"a {kind} cannot carry a gradient across a call")
            return NotImplemented
        if not is_edge and isinstance(tensor, torch.nn.Parameter):
            return _parameter, (_steady(tensor), tensor.requires_grad, vars(tensor))
        if not is_edge and tensor.requires_grad:
            return torch.Tensor.requires_grad_, (_steady(tensor),)
        if tensor.is_sparse or tensor.dtype not in _WIRE_TYPES or tensor.dim() > _MOST_DIMENSIONS:
            return self._simplify(tensor, is_edge)
        if self.share and is_edge:
            return _edge, (self._attach(self.share.send(tensor, _packed(tensor).numpy())),)
        return _tensor, (self._attach(_packed(tensor)),)

    def _simplify(self, tensor: torch.Tensor, is_edge: bool) -> Any:
        if tensor.is_sparse:
            tensor = tensor.coalesce() if is_edge else tensor
            values = tensor.values() if is_edge else tensor._values()
            return _sparse, (tensor._indices(), values, tensor.shape, tensor.is_coalesced())
        if not is_edge:
            flat = tensor.resolve_conj().resolve_neg().reshape(-1)
            flat = (
                flat if flat.stride(0) == 1 else flat.clone(memory_format=torch.contiguous_format)
            )
            return _from_bytes, (flat.view(torch.uint8), tensor.dtype, tensor.shape)
        if tensor.is_complex():
            return torch.view_as_complex, (torch.view_as_real(tensor.resolve_conj()),)
        if tensor.dim() > _MOST_DIMENSIONS:
            return torch.reshape, (tensor.reshape(-1), tensor.shape)
        return torch.Tensor.to, (tensor.float(), tensor.dtype)


def pack(value: Any, share: Share | None, copied: Iterable[int] = ()) -> Parts:
    """The pickle is the last part. Tensors among the rest are still the sender's: see seal()."""
    if type(value) in _PLAIN:
        return [pickle.dumps(value)]
    file = io.BytesIO()
    packer = _Packer(file, pickle.HIGHEST_PROTOCOL)
    packer.parts = parts = []
    if share and not torch.is_inference_mode_enabled():
        packer.share, packer.copied, packer.edges = share, set(copied), set()
        with torch.enable_grad():
            packer.dump(value)
        if packer.edges & packer.copied:  # a parameter came before its module
            return pack(value, share, packer.copied)
    else:
        packer.share = None
        packer.dump(value)
    pickled = file.getvalue()
    parts.append(pickled if len(pickled) < _LEAST_LENT_BYTES else _core.lend(pickled))
    return parts


def pack_call(call: Call, share: Share | None, sender_waits: bool) -> Parts:
    function, args, kwargs = call
    if not kwargs and type(function) in _PLAIN and _PLAIN.issuperset(map(type, args)):
        return [pickle.dumps(call)]
    return seal(pack(call, share), sender_waits)


def _is_unreachable(tensor: torch.Tensor, arrived: Container[int]) -> bool:
    """Whether no other tensor has its memory, which is not NumPy's or another process's either."""
    storage = tensor.untyped_storage()
    is_private = storage.resizable() or storage.data_ptr() in arrived
    users = torch._C._storage_Use_Count(storage._cdata)  # the tensor, and `storage`
    return is_private and not storage.is_shared() and users == 2


def seal(parts: Parts, sender_waits: bool = False, arrived: Container[int] = ()) -> Parts:
    """Readies them to be sent. Large tensors that nobody will change meanwhile are not copied."""
    for index in range(len(parts) - 1):
        part = parts[index]
        if isinstance(part, torch.Tensor):
            is_large = part.nbytes >= _LEAST_LENT_BYTES
            lends = is_large and (sender_waits or _is_unreachable(part, arrived))
            parts[index] = _core.lend(part.numpy()) if lends else part.numpy()
    return parts


def large_memories(parts: Parts) -> list[int]:
    """The addresses in a message that has arrived, for seal()."""
    return [
        part.ctypes.data
        for part in parts
        if isinstance(part, np.ndarray) and part.nbytes >= _LEAST_LENT_BYTES
    ]


def unpack(parts: Parts, share: Share | None) -> Any:
    if len(parts) == 1:
        return pickle.loads(parts[0])
    before = _arriving.set((parts, share))
    try:
        if not share:
            return pickle.loads(parts[-1])
        with torch.inference_mode(False), torch.enable_grad():
            return pickle.loads(parts[-1])
    finally:
        _arriving.reset(before)
