"""A CPU in a GPU's place. It cannot show that CUDA accepts the step, only that the step suits a replay."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Recording(TorchDispatchMode):
    """As a graph does, it replays operators on the same memory with the same numbers, and none of the Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        if any(isinstance(one, torch.Tensor) for one in tree_leaves(result)) or operator._schema.is_mutable:
            self.calls.append((operator, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operator, arguments, options, recorded in self.calls:
            for kept, new in zip(tree_leaves(recorded), tree_leaves(operator(*arguments, **options)), strict=True):
                if isinstance(kept, torch.Tensor) and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


class StandIn:
    """Has the methods of `fitd_workers.trainers.gradient.engines.cuda.runtime.Gpu`."""

    processors, capability = 132, (8, 0)

    def __init__(self, name="cpu"):
        self.device = torch.device("meta" if name == "meta" else "cpu")

    def capture(self, step, rewind):
        rewind()
        step()
        rewind()
        with Recording() as recording:
            step()
        return recording.replay

    def record(self, launch):
        return launch

    def fused(self, function):
        return function

    def throttle(self):
        pass

    def staging(self, shape, dtype):
        return torch.empty(shape, dtype=dtype)

    def free_bytes(self):
        return 2**34

    def release(self):
        pass
