"""Time capsules_np beside PyTorch, once the two are shown to compute the same thing.

python benchmarks/speed.py [--models small paper] [--rounds 5] [--seconds 1]
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np
from sides import CASES, Ours, Problem, PyTorch, PyTorchInProcesses
from timing import (
    contestant,
    describe_machine,
    print_table,
    product_rate,
    spread,
    train_command,
)

from capsules_np.training.shards import Sharded
from capsules_np.training.threads import default_threads, workers

LAYOUTS = ("contiguous_format", "channels_last")
PEERS = list(product((PyTorch, PyTorchInProcesses), LAYOUTS))
# Of each gradient's norm. In float32, rounding puts the odd ReLU on the other side of 0.
TOLERANCES = {np.float64: 1e-9, np.float32: 5e-2}

FEWEST_STEPS = 16  # in a timed epoch of `train`, which also pays for a checkpoint


def check_agreement(problem: Problem, threads: int) -> None:
    for dtype, tolerance in TOLERANCES.items():
        with workers(threads) as parallel:
            ours = Ours(problem, parallel, dtype)
            if problem.name in ("attention", "geometric"):  # batch norm and strays go by the shard
                ours.sharded = Sharded(ours.model, len(ours.x), parallel)
            params = ours.learner.params
            params.update({name: p.astype(dtype) for name, p in params.items()})
            outcome, grads = ours.gradient()
            scores = ours.model.predict(params, ours.learner.state, ours.x)
        peer = PyTorch(problem, threads, LAYOUTS[1], dtype)
        score = np.abs(peer.scores(peer.x).numpy() - scores).max() / np.abs(scores).max()
        loss = abs(peer.gradient() / outcome.loss - 1)
        worst = max(
            float((peer.convert(name, g) - peer.params[name].grad).norm()) / np.linalg.norm(g)
            for name, g in grads.items()
        )
        errors = f"scores {score:.0e}, loss {loss:.0e}, gradients {worst:.0e}"
        print(f"  in {dtype.__name__}, the two sides are within: {errors}")
        if not all(error <= tolerance for error in (score, loss, worst)):
            sys.exit(f"They should agree within {tolerance:g}, so nothing was timed.")


def operations_an_image(case: str) -> int:
    script = Path(__file__).with_name("products.py")
    return int(subprocess.check_output([sys.executable, script, case]))


def race(case: str, threads: int, rounds: int, seconds: float) -> tuple[dict, dict]:
    """A row for each table. The contestants take turns, so a slow spell falls on them all."""
    problem = Problem.of(case)
    with ExitStack() as stack:
        ours, *peers = (
            stack.enter_context(contestant(problem, threads, peer)) for peer in (None, *PEERS)
        )

        def turns(task: str, *more) -> tuple:
            """Speeds for each round, and peak memory, against the fastest of the peers."""
            for side in (ours, *peers):  # warm up
                side(task, 0), side(task, 0)
            trials = [[peer(task, seconds / 4)[0] for peer in peers] for _ in range(3)]
            best = int(np.median(trials, axis=0).argmax())
            theirs, (way, layout) = peers[best], PEERS[best]
            print(f"  the fastest peer at a {task} is {way.__name__}, in {layout}")
            sides = (lambda: ours(task, seconds)[0], lambda: theirs(task, seconds)[0], *more)
            speeds = np.transpose([[side() for side in sides] for _ in range(rounds)])
            return *speeds, [side(task, 0)[1] for side in (ours, theirs)]

        batch = problem.recipe.batch_size
        steps = max(FEWEST_STEPS, round(3 * seconds * ours("step", seconds)[0] / batch))
        with train_command(case, threads, steps * batch) as epoch:
            step, their_step, train, limit, peaks = turns(
                "step", epoch, lambda: product_rate(threads, seconds / 4)
            )
        predict, their_predict, _ = turns("predict")

    name, shape = CASES[case]
    model = {"model": f"`{name}`", "image": " × ".join(map(str, shape))}
    operations = operations_an_image(case)
    ratios = {
        "a step": spread(step / their_step, 2),
        "`train`": spread(train / their_step, 2),
        "prediction": spread(predict / their_predict, 2),
    }
    amounts = {
        "our step, images/s": f"{np.median(step):,.0f}",
        "PyTorch's": f"{np.median(their_step):,.0f}",
        "our peak, MB": f"{peaks[0]:,.0f}",
        "PyTorch's peak": f"{peaks[1]:,.0f}",
        "our MFLOP an image": f"{operations / 1e6:,.0f}",
        "share of the product rate": f"{np.median(operations * step / limit):.0%}",
    }
    print("  " + "; ".join(f"{column} {cell}" for column, cell in ratios.items()))
    return model | ratios, model | amounts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    parser.add_argument("--seconds", type=float, default=1, help="the least length of a turn")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--check", action="store_true", help="only check that the two agree")
    args = parser.parse_args()
    if min(args.rounds, args.threads) < 1 or not args.seconds > 0:
        parser.error("--rounds, --seconds and --threads must be above 0")

    sys.stdout.reconfigure(line_buffering=True)
    print(f"{describe_machine(args.threads)}; PyTorch {version('torch')}")
    rows = []
    for case in args.models:
        problem = Problem.of(case)
        print(f"{case}, batch {problem.recipe.batch_size}")
        check_agreement(problem, args.threads)
        if not args.check:
            rows.append(race(case, args.threads, args.rounds, args.seconds))
    if rows:
        print("\nOur speed, as a multiple of PyTorch's: the median, and the range.")
        for table in zip(*rows, strict=True):
            print()
            print_table(list(table))


if __name__ == "__main__":
    main()
