"""The usual transformers script: `photos_script.py ZIP MODEL` prints a linear head's test error."""

import sys
from zipfile import ZipFile

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def prepared(image: Image.Image) -> np.ndarray:
    """As both models' processors, which need torchvision: the shorter side to 256, and the middle 224."""
    scale = 256 / min(image.size)
    image = image.convert("RGB").resize((round(image.width * scale), round(image.height * scale)), Image.BICUBIC)
    left, top = (image.width - 224) // 2, (image.height - 224) // 2
    pixels = np.asarray(image.crop((left, top, left + 224, top + 224)), np.float32)
    return ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)


name, _, revision = sys.argv[2].partition("@")
archive, model = ZipFile(sys.argv[1]), AutoModel.from_pretrained(name, revision=revision or None).eval()
paths, features = archive.namelist(), []
with torch.inference_mode():
    for start in range(0, len(paths), 16):
        batch = np.stack([prepared(Image.open(archive.open(path))) for path in paths[start : start + 16]])
        features.append(model(pixel_values=torch.from_numpy(batch)).pooler_output.flatten(1).numpy())
x, (parts, labels, _) = np.concatenate(features), np.array([path.split("/") for path in paths]).T
trains = parts == "train"
head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(x[trains], labels[trains])
print(1 - head.score(x[~trains], labels[~trains]))
