"""Capsule networks in pure NumPy, with every gradient derived by hand.

Start in ``capsnet``, and then read ``loop``. Axes are named alike everywhere: n example, i child
capsule, j parent capsule, k child dimension, d parent dimension, h pose entry.
"""

__version__ = "0.3.0"
__all__ = ["__version__"]
