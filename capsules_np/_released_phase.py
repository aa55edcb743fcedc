"""A record that `toom_cook` once offered, kept so that programs which import it still run."""

from dataclasses import dataclass

from capsules_np._arrays import Array


@dataclass(frozen=True)
class Phase:
    taps: tuple[slice, slice]
    pixels: tuple[slice, slice, slice]
    At: Array
    G: Array
    Bt_rows: Array
    Bt_columns: Array
