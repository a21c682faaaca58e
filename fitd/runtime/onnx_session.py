"""ONNX Runtime as fitd uses it: loaded at its first use, silent, and on the calling thread alone."""

import os
from typing import Any


def open_session(graph: bytes) -> Any:
    """An `InferenceSession`, which several threads may run at once."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Bytes can be valid in ONNX Runtime's own format too, and would then be read as a graph that was never checked.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
