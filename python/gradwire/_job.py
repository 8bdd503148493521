"""A job's upper half: parameters, checkpoints and groups."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from ._errors import InvalidError, number_of
from ._groups import Group
from ._node import Node, Path
from ._optimizers import Optimizer
from ._parameters import CONSISTENCIES, Consistency, Normal, Parameter, Table, Uniform

_WIRE_TYPES = {"float32": 0, "float16": 5, "bfloat16": 6}


def _terms(
    optimizer: Optimizer | None,
    consistency: Consistency,
    staleness: int,
    members: Sequence[str] | None,
    server: str | None,
) -> tuple[Any, ...]:
    if not isinstance(optimizer, Optimizer | None) or type(optimizer) is Optimizer:
        raise InvalidError(f"an optimizer is such as gradwire.Adam(), and not {optimizer!r}")
    mode = number_of(consistency, CONSISTENCIES, "a consistency")
    return optimizer._settings if optimizer else None, mode, staleness, members, server


class Job(Node):
    """This process's node in a job. Register its functions, then join. Any thread may use it."""

    def parameter(
        self,
        name: str,
        *,
        init: Any = None,
        optimizer: Optimizer | None = None,
        consistency: Consistency = "asynchronous",
        staleness: int = 0,
        members: Sequence[str] | None = None,
        server: str | None = None,
    ) -> Parameter:
        """Creates it with the array `init`, or attaches to it, as gw_parameter does."""
        terms = _terms(optimizer, consistency, staleness, members, server)
        return Parameter(name, self._run("parameter", name, *terms, init))

    def table(
        self,
        name: str,
        *,
        dim: int = 0,
        init: float | Uniform | Normal = 0.0,
        optimizer: Optimizer | None = None,
        string_keys: bool = False,
        seed: int = 0,
        admit_after: int = 0,
        max_age: int = 0,
        max_bytes: int = 0,
        wire: Literal["float32", "float16", "bfloat16"] = "float32",
        consistency: Consistency = "asynchronous",
        staleness: int = 0,
        members: Sequence[str] | None = None,
        server: str | None = None,
    ) -> Table:
        """Creates it with rows of `dim` floats, or attaches to it, as gw_table does."""
        terms = _terms(optimizer, consistency, staleness, members, server)
        if isinstance(init, Normal):
            first = True, init.mean, init.std
        elif isinstance(init, Uniform):
            first = False, (init.low + init.high) / 2, (init.high - init.low) / 2
        else:
            first = False, init, 0.0
        number_of(wire, list(_WIRE_TYPES), "the wire type")
        limits = admit_after, max_age, max_bytes, _WIRE_TYPES[wire]
        return Table(
            name, self._run("table", name, *terms, dim, string_keys, *first, seed, *limits)
        )

    def parameters(self) -> dict[str, Parameter | Table]:
        """All that the job has, by name."""
        return {
            name: (Table if self._run("parameter_info", each)["is_table"] else Parameter)(
                name, each
            )
            for name, each in self._run("list_parameters").items()
        }

    def delete(self, name: str) -> None:
        """Frees a parameter or a table, for all workers."""
        self._run("delete_parameter", name)

    def save(self, folder: Path, *, keep: int = 0) -> str:
        """Adds a checkpoint to the folder, and gives its URI. With `keep`, older ones then go."""
        return str(self._run("save", os.fspath(folder), keep))

    def restore(self, folder: Path) -> None:
        """Creates all that the checkpoint has. Attach with the calls that first created them."""
        self._run("restore", os.fspath(folder))

    @property
    def metadata(self) -> Any:
        """A copy of the job's own value that every checkpoint has. Assign to change it."""
        return self._run("metadata")

    @metadata.setter
    def metadata(self, value: Any) -> None:
        self._run("set_metadata", value)

    def import_file(
        self, name: str, file: Path, *, tensor: str | None = None, vocabulary: Any = None
    ) -> Any:
        """Loads weights into a parameter or a table, as gw_import does."""
        return self._run("import_file", name, os.fspath(file), vocabulary, tensor)

    def export_file(
        self, name: str, file: Path, *, tensor: str | None = None, vocabulary: Any = None
    ) -> Any:
        """Writes a parameter's or a table's weights, as gw_export does."""
        return self._run("export_file", name, os.fspath(file), vocabulary, tensor)

    def group(self, members: Sequence[str] | None = None) -> Group:
        """Waits until all the members, or else all workers, have called it."""
        return Group(self, self._run("group", members))


def connect(address: str | None = None, **options: Any) -> Job:
    """A Job that has joined."""
    return Job(address, **options).join()
