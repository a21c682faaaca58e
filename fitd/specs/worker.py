"""Workers: the processes that run jobs."""

from fitd.specs.base import Schema


class Worker(Schema):
    id: str
    """Starts with `w_`. A replaced process gets a new one."""
    host: str
    """The machine or container that it runs on."""
    pid: int
    """Its process id there."""
    device: str
    """`cpu`, or a GPU such as `cuda:0`."""
    memory_bytes: int
    """The memory of its machine, or the limit of its container."""
    job: str | None = None
    """The job that it is running."""
