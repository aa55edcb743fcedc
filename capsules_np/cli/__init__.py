"""The `capsules-np` command. Results go to standard output, and all else to standard error."""

import os
import sys
import warnings
from collections.abc import Sequence

from capsules_np._errors import InputError
from capsules_np.cli import evaluate, gradcheck, parse, play, predict, train
from capsules_np.cli.arguments import build_parser
from capsules_np.training.progress import note
from capsules_np.training.threads import keep_freed_memory

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, or 1 if it failed, 2 for bad input, 130 if interrupted."""
    commands = {
        "train": train,
        "evaluate": evaluate,
        "predict": predict,
        "parse": parse,
        "play": play,
        "gradcheck": gradcheck,
    }
    try:
        args = build_parser().parse_args(argv)
        keep_freed_memory()
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a class's name, in a figure
        return commands[args.command].run(args)
    except InputError as error:
        note(f"capsules-np: error: {error}")
        return 2
    except BrokenPipeError:  # as after `| head`. Python would meet it again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MemoryError:
        note("capsules-np: error: out of memory; lower --batch-size or --threads")
        return 1
    except KeyboardInterrupt:
        note("Interrupted.")
        return 130
