"""`python autogluon_fit.py TARGET PROBLEM SECONDS`: train.parquet and test.parquet to answers.npy, and the seconds."""

import sys
from time import perf_counter

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

target, problem, seconds = sys.argv[1:]
train, test = pd.read_parquet("train.parquet"), pd.read_parquet("test.parquet")
metric = "root_mean_squared_error" if problem == "regression" else "log_loss"
began = perf_counter()
predictor = TabularPredictor(target, problem_type=problem, eval_metric=metric, verbosity=0).fit(
    train,
    presets="best_quality",
    time_limit=float(seconds),
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    ds_args={"memory_safe_fits": False},  # which would start Ray
)
took = perf_counter() - began
if problem == "regression":
    np.save("answers.npy", predictor.predict(test).to_numpy())
else:
    np.save("answers.npy", predictor.predict_proba(test).sort_index(axis=1).to_numpy())
print(took)
