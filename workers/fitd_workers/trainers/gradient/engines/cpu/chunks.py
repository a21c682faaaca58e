"""How a batch is cut: into chunks that go through the network together, and shards that each sum some chunks.

Results depend on both, so they follow from the workload alone, and never from the machine.
"""

from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engines.cpu.memory import LINE

CHUNK_ROWS = 256  # the most rows of a chunk
CHUNK_INPUTS = 2**17  # fewer go, down to a quarter, to keep their inputs within this
SHARDS = (1, 2, 4, 8, 16)
SHARD_ROWS = 64  # With fewer, adding up the shards would slow a lone thread.
SHARD_FLOATS = 2**24  # the most in all gradients together
ROW_PRODUCTS, INPUT_PRODUCTS = 512, 12  # Fetching and scoring a row, and each input, takes as long as these would.
THREAD_PRODUCTS = 2**16  # the fewest in a chunk that make another thread worth its two meetings


def shards_and_chunk(workload: DenseWorkload) -> tuple[int, int]:
    batch, shards = workload.batch, _shards(workload)
    fitting = min(CHUNK_ROWS, max(CHUNK_ROWS // 4, CHUNK_INPUTS // (workload.layers[0].inputs + 1) // LINE * LINE))
    if shards == 1:
        return 1, batch if batch <= CHUNK_ROWS else fitting
    rounds = -(-batch // (shards * fitting))
    return shards, -(-batch // (shards * rounds))


def _shards(workload: DenseWorkload) -> int:
    """Shards pass gradients between the cores, and a team passes activations: the smaller should travel."""
    batch, size = workload.batch, workload.size
    work = batch * (size + ROW_PRODUCTS + INPUT_PRODUCTS * workload.layers[0].inputs)
    wanted = max(count for count in SHARDS if count == 1 or work >= THREAD_PRODUCTS * count**3)
    rows = max(SHARD_ROWS, 1.5 * size / sum(layer.inputs + layer.outputs for layer in workload.layers))
    most = min(batch / rows, SHARD_FLOATS / (workload.members * size))
    # Fewer than half would leave cores idle that a team could use.
    return next((count for count in (wanted, wanted // 2) if 1 <= count <= most), 1)
