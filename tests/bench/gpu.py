"""Times matrix products, Adam and allreduce on GPUs, beside PyTorch: gpu.py BUILD [--rehearse]

A rehearsal is tiny and has PyTorch on the CPU, to check this script where there is no GPU.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from torch import distributed

REHEARSES = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSES else "cuda"
SIDE, WEIGHTS = (32, 1000) if REHEARSES else (4096, 25_000_000)
ALLREDUCES = {"allreduce-4k": 1024} | ({} if REHEARSES else {"allreduce-100m": 25_000_000})


def median_us(work, rounds=7, repeats=10):
    synchronize = getattr(torch, DEVICE).synchronize
    times = []
    for _ in range(rounds):
        synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        synchronize()
        times.append((time.perf_counter() - start) / repeats * 1e6)
    return statistics.median(times)


def time_kernels():
    x = torch.randn(SIDE, SIDE, device=DEVICE)
    narrow = x.bfloat16()
    times = {
        "matmul-f32": median_us(lambda: x @ x),
        "matmul-bf16": median_us(lambda: narrow @ narrow),
    }
    torch.set_float32_matmul_precision("high")
    times["matmul-tf32"] = median_us(lambda: x @ x)
    weights = torch.randn(WEIGHTS, device=DEVICE, requires_grad=True)
    weights.grad = torch.randn_like(weights)
    times["adam"] = min(
        median_us(torch.optim.Adam([weights], fused=fused).step) for fused in (None, True)
    )
    return times


def run_rank(rank, folder, results):
    if not REHEARSES:
        torch.cuda.set_device(rank)
    backend = "gloo" if REHEARSES else "nccl"
    distributed.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=2)
    times = {}
    for name, count in ALLREDUCES.items():
        x = torch.zeros(count, device=DEVICE)
        times[name] = median_us(lambda x=x: distributed.all_reduce(x), rounds=200, repeats=1)
    if rank == 0:
        results.put(times)
    distributed.destroy_process_group()


def time_allreduces():
    results = torch.multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(run_rank, args=(scratch, results), nprocs=2)
    return results.get()


def time_ours(*command):
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: float(figure) for name, figure, _ in map(str.split, output.splitlines())}


def main(build):
    os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    if not REHEARSES and not torch.cuda.is_available():
        print("timing: skipped, since this PyTorch has no GPU")
        return
    ours = time_ours(f"{build}/tests/gpu_speed", str(SIDE), str(WEIGHTS))
    theirs = time_kernels()
    if REHEARSES or torch.cuda.device_count() > 1:
        ours |= time_ours(f"{build}/gradwire", "bench", "--device", "cuda", *ALLREDUCES)
        theirs |= time_allreduces()
    else:
        print("allreduce: skipped, since it needs two GPUs")
    where = "A rehearsal" if REHEARSES else torch.cuda.get_device_name()
    print(f"{where}, with PyTorch {torch.__version__}. The target is 1× or more.\n")
    print("| Workload | gradwire, µs | PyTorch, µs | Ratio |\n| --- | --: | --: | --: |")
    for name, own in ours.items():
        print(f"| `{name}` | {own:.1f} | {theirs[name]:.1f} | {theirs[name] / own:.2f}× |")


if __name__ == "__main__":
    main(sys.argv[1])
