"""Two trainers share an embedding table on a server, and average their dense layers' gradients.

torchrun --nproc-per-node 3 hybrid.py
"""

import os

import torch
from torch import nn

import gradwire as gw
import gradwire.torch.autograd as dist_autograd
import gradwire.torch.rpc as rpc
from gradwire.torch.nn import DistributedDataParallel, EmbeddingBag
from gradwire.torch.optim import DistributedOptimizer

TRAINERS = ["trainer1", "trainer2"]


def batch(size):
    """Bags of five words, and whether most of each one's are even."""
    words = torch.randint(500, (size, 5))
    return words, ((words % 2).sum(1) < 3).long()


def train():
    bags = EmbeddingBag(
        500, 8, name="words", optimizer=gw.Adagrad(lr=0.1), init=gw.Normal(0, 0.1), server="server"
    )
    layers = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))
    dense = DistributedDataParallel(layers, process_group=TRAINERS)
    optimizer = DistributedOptimizer(torch.optim.Adam, map(rpc.RRef, dense.parameters()), lr=0.01)
    for _ in range(300):
        words, labels = batch(128)
        with dist_autograd.context() as context:
            loss = nn.functional.cross_entropy(dense(bags(words)), labels)
            dist_autograd.backward(context, [loss])
            optimizer.step(context)
            bags.step(context)
    words, labels = batch(2000)
    with torch.no_grad():
        print(f"accuracy {(dense(bags(words)).argmax(1) == labels).float().mean():.3f}")


rank = int(os.environ["RANK"])
torch.manual_seed(rank)
rpc.init_rpc(["server", *TRAINERS][rank], rank=rank, world_size=3)
if rank:
    train()
rpc.shutdown()
