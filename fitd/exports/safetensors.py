"""The state dict of a `torch.nn.Sequential`."""

import json

from safetensors.numpy import save

from fitd.exports.sequential import sequential
from fitd.model.trained import TrainedModel


def dump(model: TrainedModel) -> bytes:
    network = sequential(model)
    return save(network.state_dict(), {"fitd": json.dumps(network.about)})
