"""Made-up remarks, and a toy encoder that knows which of their words mean the same."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from fitd_workers.pretrained.recipes import ABOUT, GRAPH, RECIPES, TOKENIZER, About

TOPICS = ["billing", "delivery", "repair"]
FILLERS = ["the", "my", "is", "please", "about", "today", "again", "with", "order", "help", "still", "very"]


def made_up_words(random, count, letters="abcdefghijklmnopqrstuvwxyz", length=7):
    return ["".join(word) for word in random.choice(list(letters), (count, length))]


# So many for each topic that hardly any comes twice: only the encoder can know them.
SYNONYMS = np.reshape(made_up_words(np.random.default_rng(1), 3 * 2000), (3, -1))


def remarks(rows, seed=0, synonyms=3, fillers=FILLERS, words=SYNONYMS, space=" "):
    """Their texts and their topics' numbers. One word of each tells the topic."""
    random = np.random.default_rng(seed)
    topics = random.integers(3, size=rows)
    sentences = ([*random.choice(fillers, 6), random.choice(words[topic][:synonyms])] for topic in topics)
    return [space.join(random.permutation(sentence)) for sentence in sentences], topics


def named(topics):
    return np.array(TOPICS)[topics]


def toy_graph():
    """The mean of a vector for each token. The first token is for any word that is no synonym."""
    vectors = np.vstack([np.zeros(4), np.repeat(np.eye(3, 4), SYNONYMS.shape[1], axis=0)]).astype(np.float32)
    nodes = [
        helper.make_node("Gather", ["vectors", "input"], ["tokens"]),
        helper.make_node("ReduceMean", ["tokens"], ["embedding"], axes=[1], keepdims=0),
    ]
    given = helper.make_tensor_value_info("input", TensorProto.INT64, [1, "tokens"])
    made = helper.make_tensor_value_info("embedding", TensorProto.FLOAT, [1, 4])
    graph = helper.make_graph(nodes, "toy", [given], [made], [numpy_helper.from_array(vectors, "vectors")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def install_toy_encoder():
    """As if FITD_TEXT_ENCODER had been converted."""
    folder = RECIPES["english"].folder
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({str(word): at for at, word in enumerate(["?", *SYNONYMS.flat])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (folder / TOKENIZER).write_text(tokenizer.to_str())
    (folder / GRAPH).write_bytes(toy_graph().SerializeToString())
    (folder / ABOUT).write_text(About(name="toy", revision=None, width=4, original=folder).model_dump_json())
