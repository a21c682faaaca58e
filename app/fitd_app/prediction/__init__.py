"""From a request to its prediction: the model cache, the one call that predicts, and the ways that lead to it."""
