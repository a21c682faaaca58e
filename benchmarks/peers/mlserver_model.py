"""A custom runtime for MLServer."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse
from numpy_network import probabilities


class Network(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        found = probabilities(NumpyCodec.decode_input(payload.inputs[0]))
        outputs = {"predictions": found.argmax(axis=1), "probabilities": found}
        encoded = [NumpyCodec.encode_output(name, values) for name, values in outputs.items()]
        return InferenceResponse(model_name=self.name, outputs=encoded)
