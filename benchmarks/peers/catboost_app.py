"""A lean FastAPI route round the CatBoost classifier in model.cbm, which takes numbers alone."""

from operator import attrgetter

import numpy as np
from catboost import CatBoostClassifier
from fastapi import FastAPI
from pydantic import BaseModel, create_model

model = CatBoostClassifier().load_model("model.cbm")
Row = create_model("Row", **dict.fromkeys(model.feature_names_, float))
values_of = attrgetter(*Row.model_fields)
app = FastAPI()


class Rows(BaseModel):
    rows: list[Row]


class Answer(BaseModel):
    predictions: list[int]
    probabilities: list[list[float]]


@app.post("/predict")
async def predict(request: Rows) -> Answer:
    found = model.predict_proba(np.array([values_of(row) for row in request.rows], np.float32), thread_count=1)
    return Answer(predictions=found.argmax(axis=1).tolist(), probabilities=found.tolist())
