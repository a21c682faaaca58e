"""An MLflow model from code. Run as a script, it saves itself in the folder that it is given."""

import sys

import mlflow
import numpy as np
from numpy_network import probabilities


class Network(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        found = probabilities(model_input.to_numpy(np.float32))
        return {"predictions": found.argmax(axis=1).tolist(), "probabilities": found.tolist()}


if __name__ == "__main__":
    mlflow.pyfunc.save_model(sys.argv[1], python_model=__file__, pip_requirements=[])
else:
    mlflow.models.set_model(Network())
