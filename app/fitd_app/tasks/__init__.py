"""Work that blocks, and so runs in a thread or in the pool of processes.

A task takes a `TaskContext` first. None imports the web framework, which would slow the start of each process.
"""
