"""The claims made for capsules, each as an experiment that can be run at any size.

Each experiment is a folder. It has `RUNS`, the keywords of each recorded run, and `run(seed=...,
**keywords)`, which returns that run's measurements. It may also have `SEEDS`, and `RATES_FROM`,
which names the datasets on which its learning rates were chosen.

The files beside the folders are shared: `runs` trains the models and explains their labels,
`records` reads the results, and `claims` turns the results into verdicts.
"""
