"""Matrix capsules with EM routing (Hinton, Sabour and Frosst, 2018), and their recipe."""

from capsules_np.papers.em.model import EMCapsNet
from capsules_np.papers.entry import Entry, Settings

EM = Entry(
    EMCapsNet,
    Settings(epochs=4, batch_size=32, learning_rate=2e-2, shift=0, shard_size=16),
    scores_are="activation",
    any_shard_size=True,
    many_short_calls=True,
)
