"""An ordinary convolutional network, as a baseline. It is trained just as `small` is."""

from capsules_np.papers.cnn.model import CNN
from capsules_np.papers.entry import Entry, Settings


def _smaller_kernel(side: int) -> dict[str, int]:
    return {} if side >= 20 else {"kernel": 3 if side >= 10 else 2}


BASELINE_CNN = Entry(
    CNN,
    Settings(),
    sizes_for=_smaller_kernel,
    own_data_rate=0.25,
    scores_are="probability",
    any_shard_size=True,
)
