"""Puts PyTorch's ops, and the labels of record_function, in a trace that has asked for details."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .. import _core

_LONGEST_LABEL = 127


def _describe(values: Any) -> tuple[str, int]:
    """The tensors' types and shapes, and their bytes."""
    tensors = [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]
    tensors = [each for each in tensors if not each.is_nested]
    shapes = (f"{str(each.dtype).removeprefix('torch.')}{list(each.shape)}" for each in tensors)
    return ", ".join(shapes), sum(each.nbytes for each in tensors if each.layout == torch.strided)


class OpSpans(TorchDispatchMode):
    def __init__(self, scope: _core.Scope) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._scope = scope
        self._labels: list[_core.Scope] = []

    def _begin(self, label: str) -> _core.Scope:
        fitting = label.replace("\0", " ").encode(errors="replace")[:_LONGEST_LABEL]
        return self._scope.nest(None, fitting.decode(errors="ignore") or "label", False)

    def __exit__(self, *details: Any) -> None:
        while self._labels:
            self._labels.pop().end()
        super().__exit__(*details)  # type: ignore[no-untyped-call]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.name()
        if name.startswith("profiler::_record_function_enter"):
            self._labels.append(self._begin(args[0]))
        elif name.startswith("profiler::_record_function_exit") and self._labels:
            self._labels.pop().end()
        if name.startswith("profiler::") or name == "aten::detach":
            return func(*args, **kwargs or {})
        span = self._begin(f"{name}({_describe((args, kwargs))[0]})")
        try:
            result = func(*args, **kwargs or {})
            self._begin("gave {}: {} bytes".format(*_describe(result))).end()
            return result
        finally:
            span.end()
