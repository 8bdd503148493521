"""The workloads of `gradwire bench` on torch.distributed.rpc, with the same output.

usage: torch_rpc.py shm|tcp

With shm TensorPipe picks its own channels for one host, and with tcp it has only sockets.
"""

import os
import socket
import statistics
import sys
import time
import warnings

import torch
from torch import nn
from torch.distributed import autograd, rpc
from torch.distributed.optim import DistributedOptimizer

BURST, BATCH = 256, 64
SERVERS_LAYERS = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU())


def echo(value):
    return value


def ones():
    return torch.ones(1024)


def front(images):
    return SERVERS_LAYERS(images)


def share_parameters():
    return [rpc.RRef(parameter) for parameter in SERVERS_LAYERS.parameters()]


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


def measure():
    print("call", median_us(echo_of(1)), "us")
    print("call-rate", BURST * 1e6 / median_us(call_many), "calls/s")
    for name, size in [("4k", 4 << 10), ("1m", 1 << 20), ("64m", 64 << 20)]:
        print(f"echo-{name}", median_us(echo_of(torch.randn(size // 4))), "us")
    print("rref", median_us(lambda: rpc.remote("server", ones).to_here()), "us")
    print("split-step", median_us(split_step(), warm_ups=20), "us", flush=True)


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
    torch.multiprocessing.spawn(run_node, args=(sys.argv[1],), nprocs=2)
