"""Read handwritten digits with a small convolutional network.

python examples/cnn_digits.py [NPZ]

NPZ is MNIST as Keras stores it. Without it, scikit-learn's 1,797 small digits are used.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits

from fitd import Client

client = Client()
if len(sys.argv) > 1:
    data, pictures = sys.argv[1], np.load(sys.argv[1])["x_test"]
else:
    digits = load_digits()
    pictures = (digits.images * 255 / 16).astype(np.uint8)
    data = {"x": pictures, "y": digits.target}

job = client.train(data, "y", model={"type": "cnn"})
print(job.summary)
print(client.models.get(job.model).augmentation)
print(f"accuracy: {job.metrics.test.accuracy:.4f}")
print("read as:", *client.predict(job, {"x": pictures[:10]}).predictions)
