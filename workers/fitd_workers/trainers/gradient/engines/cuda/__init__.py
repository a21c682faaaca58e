"""The torch engine on a GPU. Only `cuda.py` calls CUDA; the rest runs on any device."""
