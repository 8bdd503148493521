"""The part of converting values that needs NumPy. The extension does the rest."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._futures import Future
from ._references import Reference

Array = NDArray[Any]

# By their gw_dtype. The extension widens bf16, which NumPy lacks.
_DTYPES: dict[int, np.dtype[Any]] = {
    0: np.dtype("float32"),
    1: np.dtype("float64"),
    2: np.dtype("int64"),
    3: np.dtype("int32"),
    4: np.dtype("uint8"),
    5: np.dtype("float16"),
    7: np.dtype("bool"),
}


@dataclass(frozen=True, eq=False)
class Sparse:
    """An array of `height` rows, all zero but for `values` at the int64 `indices`."""

    height: int
    indices: Array
    values: Array

    def _fields(self) -> tuple[int, Array, Array]:
        return self.height, self.indices, self.values


def make_array(shape: tuple[int, ...], dtype: int, elements: Any) -> Array:
    return np.ndarray(shape, _DTYPES[dtype], elements)


def simplify(value: Any) -> Any:
    """Something nearer to what the extension takes."""
    if isinstance(value, Reference):
        return value._handle
    if isinstance(value, np.generic) and value.dtype.kind in "iubf":
        return float(value.item()) if value.dtype.kind == "f" else value.item()
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, np.ndarray) and not hasattr(value, "mask"):
        dtype = value.dtype.newbyteorder("=")
        if dtype not in _DTYPES.values():
            known = ", ".join(map(str, _DTYPES.values()))
            raise InvalidError(f"an array of {value.dtype} cannot be sent; the types are {known}")
        return np.array(value, dtype, order="C")
    if not isinstance(value, np.ndarray | np.generic):
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        with suppress(TypeError):
            return np.asarray(memoryview(value))
    advice = ": send its result()" if isinstance(value, Future) else ""
    raise InvalidError(f"a value of type {type(value).__qualname__} cannot be sent{advice}")
