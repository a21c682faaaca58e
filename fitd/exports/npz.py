"""The arrays of the state dict, for `numpy.load`."""

import io
import json
from zipfile import ZipFile, ZipInfo

import numpy as np

from fitd.exports.sequential import sequential
from fitd.model.trained import TrainedModel

_COMMENT_BYTES = 65_535  # the most that a zip file has room for


def dump(model: TrainedModel) -> bytes:
    network, buffer = sequential(model), io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for key, array in network.state_dict().items():
            with archive.open(ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, array)
        # Every member is a key to NumPy, and a comment leaves the keys those of the state dict.
        about = json.dumps(network.about).encode()
        if len(about) <= _COMMENT_BYTES:
            archive.comment = about
        else:
            archive.writestr(ZipInfo("fitd.json"), about)
    return buffer.getvalue()
