"""The `capsules-np` program. Only this file changes settings of the whole process."""

import os
import sys

from capsules_np.cli import main
from capsules_np.training.threads import keep_freed_memory


def program() -> int:
    keep_freed_memory()
    status = main()
    try:
        sys.stdout.flush()
    except OSError:  # `main` has dealt with this, but Python would report it again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


if __name__ == "__main__":
    sys.exit(program())
