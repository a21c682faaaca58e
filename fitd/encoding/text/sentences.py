"""Texts through a pretrained sentence encoder, and which encoder suits a column."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from fitd.columns import Array
from fitd.pretrained.attachment import Attachment
from fitd.pretrained.network import Encoders, Network

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_MOST_CHARACTERS, _MOST_TOKENS = 4_000, 512  # An encoder's own tokenizer cuts a text shorter still.
_JUDGED_TEXTS, _JUDGED_CHARACTERS = 500, 500
_FOREIGN_LETTERS = 0.05  # Their share is higher in any script but the Latin one.
_PIECES_A_WORD = 1.5  # An English tokenizer cuts English words into fewer, and those of other languages into more.
_TOKENIZERS: WeakKeyDictionary[Attachment, "Tokenizer"] = WeakKeyDictionary()


def embed(network: Network, texts: Sequence[str]) -> Array:
    items = [text[:_MOST_CHARACTERS].encode(errors="replace") for text in texts]
    tokenizer = _tokenizer(network)
    return network.embed(items, lambda item: _tokens(tokenizer, item.decode()))


def check(network: Network) -> bool:
    try:
        return network.check(_tokens(_tokenizer(network), "Where is it?"))
    except Exception:  # The tokenizers library raises no narrower class.
        return False


def choose(texts: Sequence[str], encoders: Encoders, *, required: bool) -> Network | None:
    sample = " ".join(text[:_JUDGED_CHARACTERS] for text in texts[:: 1 + len(texts) // _JUDGED_TEXTS])
    letters = [letter.isascii() for letter in sample if letter.isalpha()]
    if letters.count(False) <= _FOREIGN_LETTERS * len(letters):
        # Capitals mark names, which any tokenizer cuts up.
        words = [word for word in sample.split() if word.isalpha() and word.islower()][::5]
        if (english := encoders.get("english", required=required)) is None:
            return None
        pieces = sum(len(_tokenizer(english).encode(word, add_special_tokens=False)) for word in words)
        if pieces <= _PIECES_A_WORD * len(words):
            return english
    return encoders.get("multilingual", required=required)


def _tokens(tokenizer: "Tokenizer", text: str) -> Array:
    return np.array(tokenizer.encode(text).ids[:_MOST_TOKENS], np.int64)


def _tokenizer(network: Network) -> "Tokenizer":
    from tokenizers import Tokenizer

    assert network.tokenizer is not None
    if network.tokenizer not in _TOKENIZERS:
        tokenizer = Tokenizer.from_buffer(network.tokenizer.content)
        tokenizer.no_padding()
        _TOKENIZERS[network.tokenizer] = tokenizer
    return _TOKENIZERS[network.tokenizer]
