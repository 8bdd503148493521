"""The workloads of `gradwire bench` on torch.distributed.rpc, with the same output.

usage: torch_rpc.py shm|tcp [gradwire]

With shm TensorPipe picks its own channels for one host, and with tcp it has only sockets. With
gradwire the same program runs on gradwire.torch.
"""

import functools
import itertools
import os
import socket
import statistics
import sys
import time
import warnings

import torch
from torch import nn

if sys.argv[2:] == ["gradwire"]:
    from gradwire.torch import autograd, rpc
    from gradwire.torch.optim import DistributedOptimizer
else:
    from torch.distributed import autograd, rpc
    from torch.distributed.optim import DistributedOptimizer

BURST, BATCH = 256, 64
ROWS, WIDTH, IDS, DENSE, RATE = 1_000_000, 64, 4096, 25_000_000, 0.01
SERVERS_LAYERS = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU())


def echo(value):
    return value


def ones():
    return torch.ones(1024)


def front(images):
    return SERVERS_LAYERS(images)


def share_parameters():
    return [rpc.RRef(parameter) for parameter in SERVERS_LAYERS.parameters()]


@functools.cache
def table():
    """The rows, and Adagrad's sums of squares."""
    return torch.rand(ROWS, WIDTH), torch.zeros(ROWS, WIDTH)


def look_up(ids):
    return table()[0].index_select(0, ids)


def push_rows(ids, gradients):
    rows, squares = table()
    distinct, places = ids.unique(return_inverse=True)
    sums = torch.zeros(len(distinct), WIDTH).index_add_(0, places, gradients)
    totals = squares.index_select(0, distinct).addcmul_(sums, sums)
    squares.index_copy_(0, distinct, totals)
    rows.index_add_(0, distinct, sums.div_(totals.sqrt_().add_(1e-10)), alpha=-RATE)


@functools.cache
def dense():
    return torch.zeros(DENSE)


def push_pull(gradient):
    return dense().add_(gradient, alpha=-RATE)


def median_us(repeat, warm_ups=3):
    for _ in range(warm_ups):
        repeat()
    times = []
    end = time.perf_counter() + 1.5
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        repeat()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def call_many():
    torch.futures.wait_all([rpc.rpc_async("server", echo, (i,)) for i in range(BURST)])


def echo_of(value):
    return lambda: rpc.rpc_sync("server", echo, (value,))


def split_step():
    back = nn.Sequential(nn.Linear(128, 100), nn.ReLU(), nn.Linear(100, 10))
    parameters = rpc.rpc_sync("server", share_parameters) + [*map(rpc.RRef, back.parameters())]
    adam = DistributedOptimizer(torch.optim.Adam, parameters, lr=1e-3)
    images, labels = torch.rand(BATCH, 784), torch.randint(10, (BATCH,))

    def step():
        with autograd.context() as context:
            logits = back(rpc.rpc_sync("server", front, (images,)))
            autograd.backward(context, [nn.functional.cross_entropy(logits, labels)])
            adam.step(context)

    return step


def embed_step():
    ranks = torch.multinomial(1 / torch.arange(1, ROWS + 1), 64 * IDS, replacement=True)
    batches = itertools.cycle([ids.clone() for ids in torch.randperm(ROWS)[ranks].split(IDS)])
    gradients = torch.randn(IDS, WIDTH)

    def step():
        ids = next(batches)
        rpc.rpc_sync("server", look_up, (ids,))
        rpc.rpc_sync("server", push_rows, (ids, gradients))

    return step


def dense_step():
    gradient = torch.rand(DENSE)
    return lambda: rpc.rpc_sync("server", push_pull, (gradient,))


def measure():
    print("call", median_us(echo_of(1)), "us")
    print("call-rate", BURST * 1e6 / median_us(call_many), "calls/s")
    for name, size in [("4k", 4 << 10), ("1m", 1 << 20), ("64m", 64 << 20)]:
        print(f"echo-{name}", median_us(echo_of(torch.randn(size // 4))), "us")
    print("rref", median_us(lambda: rpc.remote("server", ones).to_here()), "us")
    print("split-step", median_us(split_step(), warm_ups=20), "us")
    print("embed-step", median_us(embed_step(), warm_ups=64), "us")
    print("dense-step", median_us(dense_step()), "us", flush=True)


def run_node(rank, link):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    limits = {"_transports": ["uv"], "_channels": ["basic"]} if link == "tcp" else {}
    options = rpc.TensorPipeRpcBackendOptions(**limits)
    rpc.init_rpc(["worker", "server"][rank], rank=rank, world_size=2, rpc_backend_options=options)
    if rank == 0:
        measure()
    rpc.shutdown()


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), OMP_NUM_THREADS="1")
    os.environ.update(TP_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", MKL_NUM_THREADS="1")
    os.environ.update(GRADWIRE_LINK=sys.argv[1])
    torch.multiprocessing.spawn(run_node, args=(sys.argv[1],), nprocs=2)
