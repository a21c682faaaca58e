"""Downloads an encoder and converts it to ONNX, once for a machine.

It is a process of its own, `python -m fitd_workers.pretrained.convert RECIPE`, so that a job can stop it at any point
and keeps none of its memory. If it fails, its last line of output says why.
"""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from shutil import rmtree
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from fitd.pretrained.attachment import Attachment
from fitd.pretrained.runtime import runner
from fitd_workers.pretrained.recipes import ABOUT, FILES, GRAPH, RECIPES, TOKENIZER, About, Recipe

if TYPE_CHECKING:  # Without a network it fails before the seconds that this import takes.
    import torch

_OPSET, _LEAST_LIKENESS = 18, 0.9


@dataclass(frozen=True)
class Built:
    module: "torch.nn.Module"  # from [rows, ...] to float32 [rows, width]
    example: "torch.Tensor"  # [1, ...]
    varying: dict[int, tuple[int, int]] = field(default_factory=dict)  # the least and most size of axes that vary
    tokenizer: str | None = None  # as the JSON of the tokenizers library


def load_model(folder: Path) -> "torch.nn.Module":
    """For a builder: one of transformers' own architectures, with weights from safetensors."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import torch
    from transformers import AutoModel

    options: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False, "local_files_only": True}
    # Naming the attention overrules a config.json that asks for a kernel from the hub, which is remote code.
    model: torch.nn.Module = AutoModel.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", **options
    )
    return model.eval()


def convert(recipe: Recipe) -> None:
    folder = recipe.folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if (folder / ABOUT).exists():
            return
        name, revision, original = _fetch(recipe.source)
        rmtree(folder, ignore_errors=True)
        folder.mkdir()
        built: Built = resolve_name(recipe.builder)(original)
        _export(built, folder / GRAPH, int8=recipe.int8)
        if built.tokenizer is not None:
            (folder / TOKENIZER).write_text(built.tokenizer, "utf-8")
        about = About(name=name, revision=revision, width=built.module(built.example).shape[1], original=original)
        (partial := folder / "partial").write_text(about.model_dump_json(), "utf-8")
        os.sync()
        partial.replace(folder / ABOUT)  # It comes last, and says that the copy is whole.


def _fetch(source: str) -> tuple[str, str | None, Path]:
    """Its name, its commit and its files."""
    if (local := Path(source)).is_dir():
        return local.resolve().name, None, local.resolve()
    from huggingface_hub import snapshot_download

    name, _, revision = source.partition("@")
    snapshot = Path(snapshot_download(name, revision=revision or None, allow_patterns=FILES))
    return name, snapshot.name, snapshot


def _export(built: Built, path: Path, *, int8: bool) -> None:
    import onnx
    import torch
    from onnxruntime.quantization import quantize_dynamic

    axes = {axis: torch.export.Dim(f"axis{axis}", min=low, max=high) for axis, (low, high) in built.varying.items()}
    program: Any = torch.onnx.export(
        built.module.eval(),
        (built.example,),
        input_names=["input"],
        output_names=["output"],  # The exporter names other values after their operators, such as "embedding".
        dynamic_shapes=(axes,) if axes else None,
        opset_version=_OPSET,
        verbose=False,
    )
    model = program.model_proto
    if any(model.graph.input[0].type.tensor_type.shape.dim[axis].dim_value for axis in axes):  # It may fix one unasked.
        raise ValueError("its architecture converts to ONNX for one size of input alone")
    if int8:
        del model.graph.value_info[:]
        # Weights of 7 bits cannot overflow the sums of processors without VNNI, so all give the same products.
        quantize_dynamic(model, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
        model = onnx.load(path)
    else:
        _halve_weights(model.graph)
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]  # They hold this machine's paths, and equal encoders should be equal bytes.
    path.write_bytes(content := model.SerializeToString())
    ours, theirs = runner(Attachment.of(content))(built.example[0].numpy()), built.module(built.example)[0].detach()
    if not torch.cosine_similarity(torch.from_numpy(ours), theirs, 0) > _LEAST_LIKENESS:
        raise ValueError("its conversion to ONNX gives other embeddings")


def _halve_weights(graph: Any) -> None:
    """Matrices are stored as float16. ONNX Runtime widens them once, as it loads the graph."""
    from onnx import TensorProto, helper, numpy_helper

    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1:
            stored = f"{tensor.name}:half"
            graph.node.insert(0, helper.make_node("Cast", [stored], [tensor.name], to=TensorProto.FLOAT))
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("float16"), stored))


if __name__ == "__main__":
    try:
        convert(RECIPES[sys.argv[1]])
    except Exception as error:
        sys.exit(f"\n{type(error).__name__}: {' '.join(str(error).split())[:200]}")
