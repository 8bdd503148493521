"""In place of torch.distributed.nn's RemoteModule, and of torch.nn's modules of these names."""

from ._data_parallel import DistributedDataParallel
from ._embedding import Embedding, EmbeddingBag
from ._remote_module import RemoteModule

__all__ = ["DistributedDataParallel", "Embedding", "EmbeddingBag", "RemoteModule"]
