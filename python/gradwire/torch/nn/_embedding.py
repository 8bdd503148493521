from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from ..._errors import InvalidError
from ..._optimizers import Optimizer
from ..._parameters import Normal, Table, Uniform
from .. import _runtime
from .._graph import current_share, share_by_id

_STANDARD_NORMAL = Normal()


class _TableModule(torch.nn.Module):
    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | None,
        name: str,
        optimizer: Optimizer | None,
        init: float | Uniform | Normal,
        server: _runtime.Worker | None,
        options: dict[str, Any],
    ) -> None:
        super().__init__()
        if padding_idx is not None and num_embeddings is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise InvalidError(f"padding_idx {padding_idx} is not within {num_embeddings}")
            padding_idx %= num_embeddings
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.name = name
        self._learns = optimizer is not None
        self._plain_gradients: list[tuple[torch.Tensor, torch.Tensor]] = []
        runtime = _runtime.current()
        node = None if server is None else runtime.node_of(server)
        self.table: Table = runtime.job.table(
            name, dim=embedding_dim, optimizer=optimizer, init=init, server=node, **options
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"table": None, "_plain_gradients": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.table = _runtime.current().job.parameters()[self.name]  # type: ignore[assignment]

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, name={self.name!r}"

    def _look_up(self, indices: torch.Tensor, use: Callable[..., torch.Tensor]) -> torch.Tensor:
        """Brings each row once, and has `use` take them as a small table of its own."""
        if indices.dtype not in (torch.int32, torch.int64):
            raise InvalidError(f"the indices must be int32 or int64, not {indices.dtype}")
        keys, places = torch.unique(indices.long(), return_inverse=True)
        limit = self.num_embeddings
        if limit is not None and len(keys) and not 0 <= keys[0] <= keys[-1] < limit:
            raise IndexError(f"the indices are from {keys[0]} to {keys[-1]}, in a table of {limit}")
        learns = self._learns and torch.is_grad_enabled()
        rows = torch.from_numpy(self.table.lookup(keys.numpy(), read_only=not learns))
        padding = None
        if self.padding_idx is not None and self.padding_idx in keys:
            padding = int(torch.searchsorted(keys, self.padding_idx))
            rows[padding] = 0
        if learns:
            self._await_gradient(keys, rows.requires_grad_())
        return use(places, rows, padding_idx=padding)

    def _await_gradient(self, keys: torch.Tensor, rows: torch.Tensor) -> None:
        if share := current_share.get():
            share.lookups.setdefault(self.name, []).append((keys, rows))
        plain = self._plain_gradients

        def take(leaf: Any) -> None:
            plain.append((keys, leaf.grad))
            leaf.grad = None

        rows.register_post_accumulate_grad_hook(take)  # type: ignore[no-untyped-call]

    def step(self, context_id: int | None = None) -> None:
        """Pushes the gradients of the rows that this worker looked up: the context's, or else those
        of plain backward passes. The table's own optimizer applies them, once."""
        if context_id is None:
            found = [self._plain_gradients.pop(0) for _ in range(len(self._plain_gradients))]
        else:
            share = share_by_id(_runtime.current(), context_id)
            lookups = share.lookups.get(self.name, [])
            found = [
                (k, share.gradients.pop(rows)) for k, rows in lookups if rows in share.gradients
            ]
        found = found or [(torch.empty(0, dtype=torch.int64), torch.empty(0, self.embedding_dim))]
        keys, gradients = map(torch.cat, zip(*found, strict=True))
        self.table.push(keys.numpy(), gradients.numpy(force=True))


class Embedding(_TableModule):
    """torch.nn.Embedding, with its rows in the job's table `name`. Call step() after each backward.

    With None for `num_embeddings`, any 64-bit index has a row. `server` is a worker that is to keep
    the table, in a job with no servers. The other options are those of Job.table."""

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        name: str,
        optimizer: Optimizer | None,
        init: float | Uniform | Normal = _STANDARD_NORMAL,
        server: _runtime.Worker | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            num_embeddings, embedding_dim, padding_idx, name, optimizer, init, server, options
        )

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return self._look_up(input, functional.embedding)


class EmbeddingBag(_TableModule):
    """torch.nn.EmbeddingBag, in the same way."""

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        name: str,
        optimizer: Optimizer | None,
        init: float | Uniform | Normal = _STANDARD_NORMAL,
        server: _runtime.Worker | None = None,
        **options: Any,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise InvalidError(f"the mode is one of sum, mean and max, not {mode!r}")
        super().__init__(
            num_embeddings, embedding_dim, padding_idx, name, optimizer, init, server, options
        )
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        pool = partial(
            functional.embedding_bag,
            offsets=None if offsets is None else offsets.long(),
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
        )
        return self._look_up(input, pool)
