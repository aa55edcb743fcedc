"""The figures that users ask for: a run's report, predictions and parses."""
