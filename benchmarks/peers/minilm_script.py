"""The usual transformers script: `minilm_script.py MODEL FILE THREADS` prints its predictions for the test rows."""

import json
import sys

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression, RidgeCV
from transformers import AutoModel, AutoTokenizer

torch.set_num_threads(int(sys.argv[3]))
tokenizer, model = AutoTokenizer.from_pretrained(sys.argv[1]), AutoModel.from_pretrained(sys.argv[1]).eval()
frame = pd.read_csv(sys.argv[2], keep_default_na=False)
order, x = np.argsort(frame.text.str.len().to_numpy()), np.empty((len(frame), model.config.hidden_size), np.float32)
with torch.inference_mode():
    for rows in np.array_split(order, max(1, len(order) // 64)):  # By length, as sentence-transformers batches them.
        batch = tokenizer(frame.text[rows].tolist(), padding=True, truncation=True, max_length=256, return_tensors="pt")
        mask = batch["attention_mask"][..., None]
        x[rows] = (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
train = (frame.split == "train").to_numpy()
head = RidgeCV([1, 10, 100, 1000]) if frame.y.dtype.kind == "f" else LogisticRegression(max_iter=1000)
print(json.dumps(head.fit(x[train], frame.y[train]).predict(x[~train]).tolist()))
