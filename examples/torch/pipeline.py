"""A model in two stages on two workers. Each micro-batch goes straight from one to the next.

torchrun --nproc-per-node 3 pipeline.py
"""

import os

import torch
from torch import nn

import gradwire.torch.autograd as dist_autograd
import gradwire.torch.rpc as rpc
from gradwire.torch.optim import DistributedOptimizer


class Stage(nn.Sequential):
    def run_on(self, rref):
        return self(rref.to_here())

    def parameter_rrefs(self):
        return [rpc.RRef(parameter) for parameter in self.parameters()]


def batch(size):
    """Noisy sine waves, and which of four frequencies each has."""
    labels = torch.randint(4, (size,))
    phases = torch.arange(64) * (labels[:, None] + 1) / 5 + 6.3 * torch.rand(size, 1)
    return (phases.sin() + torch.randn(size, 64) / 2)[:, None], labels


def drive():
    front = rpc.remote("stage1", Stage, (nn.Conv1d(1, 16, 9, stride=2), nn.ReLU(), nn.Flatten()))
    back = rpc.remote("stage2", Stage, (nn.Linear(448, 32), nn.ReLU(), nn.Linear(32, 4)))

    def forward(waves):
        hidden = [front.remote().forward(piece) for piece in waves.chunk(4)]
        return torch.cat(torch.futures.wait_all([back.rpc_async().run_on(h) for h in hidden]))

    parameters = front.rpc_sync().parameter_rrefs() + back.rpc_sync().parameter_rrefs()
    optimizer = DistributedOptimizer(torch.optim.Adam, parameters, lr=0.005)
    for _ in range(100):
        waves, labels = batch(64)
        with dist_autograd.context() as context:
            dist_autograd.backward(context, [nn.functional.cross_entropy(forward(waves), labels)])
            optimizer.step(context)
    waves, labels = batch(2000)
    print(f"accuracy {(forward(waves).argmax(1) == labels).float().mean():.3f}")


rank = int(os.environ["RANK"])
torch.manual_seed(rank)
rpc.init_rpc(["driver", "stage1", "stage2"][rank], rank=rank, world_size=3)
if rank == 0:
    drive()
rpc.shutdown()
