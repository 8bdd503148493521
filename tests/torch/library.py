"""The library under test, and helpers. With RPC_LIBRARY=pytorch it is PyTorch's own."""

import gc
import os
import time

import pytest
import torch

IS_OURS = os.environ.get("RPC_LIBRARY") != "pytorch"
if IS_OURS:
    import gradwire.torch.autograd as dist_autograd
    import gradwire.torch.rpc as rpc
    from gradwire.torch import job
    from gradwire.torch.nn import RemoteModule
    from gradwire.torch.optim import DistributedOptimizer
else:
    import torch.distributed.autograd as dist_autograd
    import torch.distributed.rpc as rpc
    from torch.distributed.nn import RemoteModule
    from torch.distributed.optim import DistributedOptimizer

__all__ = ["DistributedOptimizer", "RemoteModule", "dist_autograd", "rpc"]

ours = pytest.mark.skipif(not IS_OURS, reason="PyTorch does not promise this")
WORKERS = [f"worker{rank}" for rank in range(4)]
STATE = {}  # each process's own


def on(worker, function, *args, **kwargs):
    return rpc.rpc_sync(worker, function, args, kwargs)


def on_all(workers, function, *args):
    return torch.futures.wait_all([rpc.rpc_async(each, function, args) for each in workers])


def forget_state():
    STATE.clear()


def my_name():
    return rpc.get_worker_info().name


def echo(value):
    return value


def slowly(seconds, value=None):
    time.sleep(seconds)
    return value


def fail(text="expected failure"):
    raise ValueError(text)


def fetch(rref):
    return rref.to_here()


def leaf(*shape, seed=0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=dtype).requires_grad_()


def gradient_of(rref, context):
    return dist_autograd.get_gradients(context).get(rref.local_value())


def same(actual, expected):
    torch.testing.assert_close(actual, expected)


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not come true"
        time.sleep(0.005)


def counters(worker):
    return job().call(worker, "gw.counters")


def python_leftovers():
    from gradwire.torch import _calls, _runtime

    gc.collect()
    runtime = _runtime.current()
    return len(runtime.shares) + len(runtime.unfinished) + len(_calls.Kept._all)


def leftovers(workers):
    names = "owned_values unconfirmed_references references contexts backward_passes pending_calls"
    found = {(each, "python"): on(each, python_leftovers) for each in workers}
    for each in workers:
        found |= {(each, name): n for name, n in counters(each).items() if name in names.split()}
        found[each, "pending_calls"] -= 1  # that question itself, or its wait to shut down
    return {key: count for key, count in found.items() if count > 0}


def assert_drains(workers=WORKERS):
    deadline = time.monotonic() + 10
    while (left := leftovers(workers)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not left
