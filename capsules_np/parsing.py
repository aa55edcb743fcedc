"""`parse`, handed on from `inference`."""

from capsules_np.inference.parse import parse

__all__ = ["parse"]
