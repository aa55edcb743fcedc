"""The trained weights that the flags name."""

from pathlib import Path

from capsules_np._errors import InputError
from capsules_np._files import CHECKPOINT
from capsules_np.papers.tasks import Classification
from capsules_np.training.checkpoint import Checkpoint, bundled_path, load_checkpoint


def chosen_weights(checkpoint: Path | None, name: str | None) -> tuple[Checkpoint, str]:
    """The weights, and a line that says which they are."""
    path = checkpoint or bundled_path(name or "small")
    path = path / CHECKPOINT if path.is_dir() else path  # a run's folder
    trained = load_checkpoint(path).without_optimiser()
    return (
        trained,
        f"Using the {'' if checkpoint else 'bundled '}{trained.name} weights in {path}",
    )


def chosen_classifier(checkpoint: Path | None, name: str | None) -> tuple[Checkpoint, str]:
    """The same, for a command that needs the classes of images."""
    trained, which = chosen_weights(checkpoint, name)
    if not isinstance(trained.entry.task, Classification):
        raise InputError(
            f"the {trained.name} model does not classify images; choose one such as small"
        )
    return trained, which
