"""The demo's recipe in one PyTorch process on two threads. It prints what the demo does."""

import gzip
import time
from pathlib import Path

import torch
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH = 6, 128


def read_idx(name, header_bytes):
    content = bytearray(gzip.decompress((DATA / name).read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes)


def load(part):
    pixels = read_idx(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return (pixels / 255 - 0.286) / 0.353, read_idx(f"{part}-labels-idx1-ubyte.gz", 8).long()


def main():
    torch.set_num_threads(2)
    torch.manual_seed(1)
    images, labels = load("train")
    layers = [nn.Linear(784, 256), nn.Linear(256, 128), nn.Linear(128, 100), nn.Linear(100, 10)]
    network = nn.Sequential(*[part for layer in layers for part in (nn.ReLU(), layer)][1:])
    adam = torch.optim.Adam(network.parameters(), lr=2e-3, fused=True)
    steps = EPOCHS * -(-len(labels) // BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(adam, 1, 0, steps)
    for epoch in range(1, EPOCHS + 1):
        start = time.perf_counter()
        for batch in torch.randperm(len(labels)).split(BATCH):
            adam.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            adam.step()
            schedule.step()
        print(
            f"epoch {epoch}/{EPOCHS}  {len(labels) / (time.perf_counter() - start):.0f} samples/s"
        )
    images, labels = load("t10k")
    print(f"test accuracy {(network(images).argmax(1) == labels).float().mean():.4f}")


if __name__ == "__main__":
    main()
