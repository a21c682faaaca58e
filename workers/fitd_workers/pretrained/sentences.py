"""A sentence encoder in the layout of sentence-transformers, as one module from tokens to an embedding."""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from fitd_workers.pretrained.convert import Built, load_model

_MOST_TOKENS = 256  # of a text; the work grows faster than their number


class _Pooled(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, *, first_token: bool) -> None:
        super().__init__()
        self.model, self.first_token = model, first_token

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states = self.model(input_ids=tokens).last_hidden_state  # [rows, tokens, width]
        return torch.nn.functional.normalize(states[:, 0] if self.first_token else states.mean(1), dim=1)


def build(folder: Path) -> Built:
    def settings(name: str) -> dict[str, Any]:
        return json.loads(path.read_bytes()) if (path := folder / name).exists() else {}

    most = min(_MOST_TOKENS, settings("sentence_bert_config.json").get("max_seq_length") or _MOST_TOKENS)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(most)
    first_token = settings("1_Pooling/config.json").get("pooling_mode_cls_token", False)
    example = torch.tensor([tokenizer.encode("Where is it?").ids])
    return Built(_Pooled(load_model(folder), first_token=first_token), example, {1: (2, most)}, tokenizer.to_str())
