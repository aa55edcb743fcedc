"""`capsules-np evaluate`."""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import PathError
from capsules_np.cli.arguments import READING_FLAGS, given
from capsules_np.cli.output import test_result
from capsules_np.cli.scored import for_the_model, options_for
from capsules_np.cli.weights import chosen_weights
from capsules_np.datasets.dataset import Dataset, Split
from capsules_np.datasets.load import read_dataset
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.diagnosis import symptom
from capsules_np.training.evaluate import predict_split
from capsules_np.training.progress import note
from capsules_np.training.start import data_for
from capsules_np.training.threads import workers

POOR = 0.85  # for a model of MNIST, which scores about 0.99 on digits like its own
SAMPLE = 200


def run(args: Namespace) -> int:
    trained, which = chosen_weights(args.checkpoint, args.model)
    task, of_mnist = trained.entry.task, trained.data.preparation == "mnist"
    if task.generate:
        data = data_for(trained.name, args.data)
        test, notes = data.test, list(data.notes)
    else:
        options = options_for(trained, args.data, given(args, READING_FLAGS))
        if args.prepare:  # for any other model, `predict` only resizes
            options = replace(options, prepare=of_mnist, resize_arrays=True)
        data = read_dataset(args.data, options, hold_out=False)
        source, notes = args.data or "the bundled MNIST", list(data.notes)
        labels = _the_models_labels(trained, data, source)
        test = replace(for_the_model(trained, data, source, notes), labels=labels)

    note(which, *notes)
    if trained.data.path and not args.data:
        note(f"They were trained on {trained.data.path}. Scoring MNIST, since --data is not given.")
    if not task.generate and not data.origin.split_from:
        note(
            "There is no test split, so all of it is scored, with any images that were trained on."
        )
    with workers(args.threads) as parallel:
        scores = predict_split(
            trained.model, trained.params, trained.state, test, parallel=parallel
        )
    score = task.score(scores, test.labels)
    as_json = json.dumps({task.key: score, "size": len(test)})
    print(as_json if args.json else test_result(task, score, len(test)))

    if failing := symptom(trained, scores, test.labels):
        note(f"The model fails on this data: {failing}.")
    if args.data and not task.targets and (failing or (of_mnist and score < POOR)):
        if _better_transposed(trained, test, score):
            flag = "--no-transpose" if data.origin.transposed else "--transpose"
            note(f"It does far better with rows and columns swapped, as in EMNIST: give {flag}.")
        elif of_mnist and not args.prepare:
            note(
                "The model expects digits like MNIST's: bright on black, and centred. If these are "
                "photographs or drawings, add --prepare, which treats them as `predict` does."
            )
    return 0


def _the_models_labels(trained: Checkpoint, data: Dataset, source: str | Path) -> Array:
    """The test labels, with the model's numbers for the classes."""
    known = {name.lstrip("0"): k for k, name in enumerate(trained.data.classes)}  # 07 is 7
    known |= {name: k for k, name in enumerate(trained.data.classes)}
    labels = np.array([known.get(name, known.get(name.lstrip("0"), -1)) for name in data.classes])
    if unknown := [data.classes[k] for k in np.unique(data.test.labels) if labels[k] < 0]:
        raise PathError(
            source,
            f"has a class {unknown[0]!r} that the model was not trained on; "
            "pass its own data with --data, or train on this",
        )
    return labels[data.test.labels]


def _better_transposed(trained: Checkpoint, test: Split, accuracy: float) -> bool:
    """Whether swapping rows and columns would mend half of the mistakes."""
    few = test.take(slice(None, None, 1 + len(test) // SAMPLE))
    if few.images.shape[1] != few.images.shape[2]:
        return False
    scores = trained.model.predict(trained.params, trained.state, few.pixels().swapaxes(1, 2))
    return trained.entry.task.score(scores, few.labels) > (1 + accuracy) / 2
