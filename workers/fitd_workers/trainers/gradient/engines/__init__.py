"""What makes the updates: a compiled kernel on a CPU, or torch on a CPU or a GPU."""
