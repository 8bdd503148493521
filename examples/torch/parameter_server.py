"""Two trainers share one model on a server, and step it without waiting for each other.

torchrun --nproc-per-node 3 parameter_server.py
"""

import os

import torch
from torch import nn

import gradwire.torch.autograd as dist_autograd
import gradwire.torch.rpc as rpc
from gradwire.torch.nn import RemoteModule
from gradwire.torch.optim import DistributedOptimizer

TRAINERS = ["trainer1", "trainer2"]


def build_model():
    return nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))


def batch(size):
    """Points, and whether each is inside a circle."""
    points = torch.rand(size, 2) * 4 - 2
    return points, (points.norm(dim=1) < 1.5).long()


def train(model, optimizer):
    for _ in range(300):
        points, labels = batch(64)
        with dist_autograd.context() as context:
            loss = nn.functional.cross_entropy(model(points), labels)
            dist_autograd.backward(context, [loss])
            optimizer.clip_grad_norm_(context, 1.0)
            optimizer.step(context)


rank = int(os.environ["RANK"])
torch.manual_seed(rank)
rpc.init_rpc(["server", *TRAINERS][rank], rank=rank, world_size=3)
if rank == 0:
    model = RemoteModule("server", build_model)
    optimizer = DistributedOptimizer(torch.optim.Adam, model.remote_parameters(), lr=0.02)
    torch.futures.wait_all(
        [rpc.rpc_async(t, train, (model, optimizer), timeout=0) for t in TRAINERS]
    )
    points, labels = batch(2000)
    print(f"accuracy {(model(points).argmax(1) == labels).float().mean():.3f}")
rpc.shutdown()
