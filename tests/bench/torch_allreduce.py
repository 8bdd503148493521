"""The allreduce workloads of `gradwire bench` on Gloo, which has only TCP, with the same output."""

import os
import statistics
import tempfile
import time

import torch
from torch import distributed


def run_rank(rank, folder):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    for name, count, repeats in [("4k", 1024, 2000), ("100m", 25_000_000, 15)]:
        x, times = torch.zeros(count), []
        for _ in range(repeats):
            start = time.perf_counter()
            distributed.all_reduce(x)
            times.append(time.perf_counter() - start)
        if rank == 0:
            print(f"allreduce-{name}", statistics.median(times) * 1e6, "us", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(run_rank, args=(scratch,), nprocs=2)
