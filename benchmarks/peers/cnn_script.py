"""An eager torch script of a resolved `cnn` spec: `cnn_script.py FILE SPEC THREADS` prints its test accuracy."""

import json
import sys

import numpy as np
import torch
from torch import nn

file, spec = np.load(sys.argv[1]), json.loads(sys.argv[2])
model, options = spec["model"], spec["hyperparameters"]
torch.set_num_threads(int(sys.argv[3]))
torch.manual_seed(0)
x, test = (torch.from_numpy(file[f"x_{part}"])[:, None].float() for part in ("train", "test"))
x, test, y = (x - x.mean()) / x.std(), (test - x.mean()) / x.std(), torch.from_numpy(file["y_train"]).long()

modules, channels, side = [], 1, x.shape[2]
for layer in model["convolutions"]:
    modules.append(nn.Conv2d(channels, channels := layer["channels"], 3, padding=1, bias=False))
    if layer["pool"]:
        modules.append(nn.MaxPool2d(2, ceil_mode=True))
        side = -(-side // 2)
    modules += [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
network = nn.Sequential(*modules, nn.Flatten(), nn.Linear(channels * side**2, 10)).to(memory_format=torch.channels_last)

rate, batch, shift = options["learning_rate"], options["batch_size"], model["shift"]
steps = options["epochs"] * -(-len(x) // batch)
optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=options["weight_decay"], fused=True)
rising, shape = options["schedule"]["pct_start"], options["schedule"]["anneal_strategy"]
schedule = torch.optim.lr_scheduler.OneCycleLR(
    optimizer, rate, steps, pct_start=rising, anneal_strategy=shape, cycle_momentum=False
)
padded, side = nn.functional.pad(x, [shift] * 4, "replicate"), x.shape[2]
for _ in range(options["epochs"]):
    for rows in torch.randperm(len(x)).split(batch):
        down, across = torch.randint(2 * shift + 1, (2,)) if schedule.last_epoch < 0.85 * steps else (shift, shift)
        optimizer.zero_grad()
        z = network(padded[rows, :, down : down + side, across : across + side])
        nn.functional.cross_entropy(z, y[rows]).backward()
        optimizer.step()
        schedule.step()
with torch.inference_mode():
    predicted = torch.cat([network.eval()(some).argmax(dim=1) for some in test.split(batch)])
print(np.mean(predicted.numpy() == file["y_test"]))
