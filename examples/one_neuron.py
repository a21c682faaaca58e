"""Tell two kinds of photo apart with one logistic neuron.

python examples/one_neuron.py [ZIP]

ZIP holds a folder of pictures for each of two classes. Without it, scikit-learn's two photos are cut into patches.
"""

import sys

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from fitd import Client

client = Client()
if len(sys.argv) > 1:
    dataset = client.upload(sys.argv[1], image_size=[32, 32])
else:
    patches = [
        extract_patches_2d(one, (32, 32), max_patches=150, random_state=0) for one in load_sample_images().images
    ]
    dataset = client.upload({"image": np.concatenate(patches), "label": np.repeat(["temple", "flower"], 150)})

job = client.train(
    dataset,
    "label",
    model={"type": "logistic_regression", "init": "zeros"},
    hyperparameters={"optimizer": "sgd", "learning_rate": 0.001, "batch_size": "full", "epochs": 2000},
    preprocessing={"scale": "pixel"},
    split={"test": 0.2},
)

# With a full batch an epoch is one step, and its loss is taken before the update.
for step, cost in list(enumerate(client.history(job)["train_loss"]))[::100]:
    print(f"cost after {step} steps: {cost:.6f}")
print(f"train accuracy: {job.metrics.train.accuracy:.4f}")
print(f"test accuracy: {job.metrics.test.accuracy:.4f}")
