"""What wraps the loop: `fit`, shards and threads, validation, progress and checkpoints."""

from capsules_np.loop import adam_update, scheduled_rate
from capsules_np.training.checkpoint import Checkpoint, load_bundled, load_checkpoint
from capsules_np.training.fitting import fit

__all__ = [
    "Checkpoint",
    "adam_update",
    "fit",
    "load_bundled",
    "load_checkpoint",
    "scheduled_rate",
]
