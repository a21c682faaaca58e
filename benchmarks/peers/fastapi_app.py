"""The service that people write themselves, done well: no thread hop, and replies serialised by pydantic."""

import os
from operator import attrgetter

import numpy as np
import torch
from fastapi import FastAPI
from pydantic import BaseModel, create_model
from torch import nn

network = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2), nn.Softmax(1))
with np.load(os.environ["WEIGHTS"]) as file:
    network.load_state_dict({name: torch.tensor(file[name]) for name in network.state_dict()})
Row = create_model("Row", **{f"x{index}": float for index in range(16)})
values_of = attrgetter(*Row.model_fields)
app = FastAPI()


class Rows(BaseModel):
    rows: list[Row]


class Answer(BaseModel):
    predictions: list[int]
    probabilities: list[list[float]]


@app.post("/predict")
async def predict(request: Rows) -> Answer:
    with torch.inference_mode():
        found = network(torch.from_numpy(np.array([values_of(row) for row in request.rows], np.float32)))
    return Answer(predictions=found.argmax(dim=1).tolist(), probabilities=found.tolist())
