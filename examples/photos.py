"""Sort photos by a head on a pretrained network, beside a network on their raw pixels.

python examples/photos.py [FOLDER or ZIP]

It holds a folder of pictures for each class. Without it, outlines of three shapes are drawn in random places.
"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

from fitd import Client

source = Path(sys.argv[1] if len(sys.argv) > 1 else "shapes")
if len(sys.argv) == 1:
    random.seed(0)
    for name, sides in {"triangle": 3, "square": 4, "circle": 60}.items():
        for number in range(30):
            image = Image.new("RGB", (160, 120), tuple(random.choices(range(150, 256), k=3)))
            circle = random.randint(45, 115), random.randint(45, 75), random.randint(25, 42)
            ImageDraw.Draw(image).regular_polygon(circle, sides, random.randrange(360), outline="black", width=3)
            (folder := source / ("train" if number < 20 else "test") / name).mkdir(parents=True, exist_ok=True)
            image.save(folder / f"{number}.png")

client = Client()
dataset = client.upload(source)
pixels = client.train(dataset, "label", model={"type": "mlp"}, hyperparameters={"epochs": 20})
print(f"pixels: {pixels.metrics.test.accuracy:.3f}")
job = client.train(dataset, "label")
print(f"auto: {job.metrics.test.accuracy:.3f}")

answers = client.predict(job, source)
print("The model is least sure of:")
for row in answers.probabilities.max(axis=1).argsort()[:3]:
    print(f"  {answers.files[row]}: {answers.predictions[row]}, {answers.probabilities[row].max():.0%}")
