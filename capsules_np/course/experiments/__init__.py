"""The claims made for capsules, each as an experiment that can be run at any size.

Every module has `RUNS`, the keywords of each recorded run, and `run(seed=..., **keywords)`, which
returns its measurements. They serve the course: they are not part of the stable interface.
"""

__all__: list[str] = []
