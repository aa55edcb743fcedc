"""`capsules-np gradcheck`."""

from argparse import Namespace

from capsules_np.checks.cases import gradient_table
from capsules_np.checks.gradients import TOLERANCE


def run(args: Namespace) -> int:
    print(f"{'operation':<36}{'gradient of':<20}relative error")
    passed = []
    for operation, name, error in gradient_table():
        passed.append(error <= TOLERANCE)
        print(f"{operation:<36}{name:<20}{error:<16.1e}{'ok' if passed[-1] else 'FAILED'}")
    print(f"{sum(passed)} of {len(passed)} gradients are within {TOLERANCE:g}.")
    return 0 if all(passed) else 1
