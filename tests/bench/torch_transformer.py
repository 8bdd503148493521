"""The training step of transformer.c in PyTorch: fused attention and Adam, on one thread."""

import statistics
import sys
import time

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, WARM_UP, MEASURED_SECONDS = 256, 5, 2


def scattered(*shape):
    return torch.arange(shape[0] * shape[1], dtype=torch.float64).square().sin().view(shape)


class Block(nn.Module):
    def __init__(self, heads, width):
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.expand = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        parts = self.project(x).view(*x.shape[:2], 3, self.heads, -1).transpose(1, 3).unbind(2)
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.mix(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.expand(x)


def main():
    layers, heads, width, length, batch = map(int, sys.argv[1:])
    torch.set_num_threads(1)
    tokens, positions = nn.Embedding(VOCABULARY, width), nn.Embedding(length, width)
    blocks = [Block(heads, width) for _ in range(layers)]
    body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, VOCABULARY))
    weights = dict(nn.ModuleList([tokens, positions, body]).named_parameters())
    for name, weight in weights.items():
        if weight.dim() == 2:
            weight.data.copy_(scattered(*weight.shape) * 0.03)
        elif name.endswith("bias"):
            weight.data.zero_()
    adam = torch.optim.Adam(weights.values(), fused=True)
    text = (scattered(batch, length + 1).abs() * (VOCABULARY - 1)).long()
    times = []
    while len(times) < 2 * WARM_UP or sum(times[WARM_UP:]) < MEASURED_SECONDS:
        start = time.perf_counter()
        adam.zero_grad()
        logits = body(tokens(text[:, :-1]) + positions.weight)
        loss = functional.cross_entropy(logits.view(-1, VOCABULARY), text[:, 1:].reshape(-1))
        loss.backward()
        adam.step()
        times.append(time.perf_counter() - start)
        if len(times) == WARM_UP:
            print(f"loss {loss.item():.6f}")
    print(f"step {statistics.median(times[WARM_UP:]) * 1e6:.0f} us")


if __name__ == "__main__":
    main()
