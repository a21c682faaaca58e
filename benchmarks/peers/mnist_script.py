"""The usual torch script, with a DataLoader: `mnist_script.py FILE EPOCHS THREADS` prints its test accuracy."""

import sys

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

file, epochs = np.load(sys.argv[1]), int(sys.argv[2])
torch.set_num_threads(int(sys.argv[3]))
torch.set_flush_denormal(True)
torch.manual_seed(0)
train, test = (
    TensorDataset(torch.from_numpy(file[f"x_{part}"]).flatten(1) / 255, torch.from_numpy(file[f"y_{part}"]).long())
    for part in ("train", "test")
)
network = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.Adam(network.parameters(), lr=0.002, fused=True)
for _ in range(epochs):
    for x, y in DataLoader(train, batch_size=128, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x), y).backward()
        optimizer.step()
with torch.inference_mode():
    x, y = test.tensors
    print((network(x).argmax(dim=1) == y).float().mean().item())
