"""What only the lessons use: their figures, their exercises' checker, and the experiments.

It changes with the course, and is not part of the stable interface.
"""
