"""Every sample in the manual of release 16cbc5b runs unchanged."""

import json
from pathlib import Path

import pytest

SAMPLES = json.loads((Path(__file__).parent / "16cbc5b" / "samples.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("page", SAMPLES)
def test_a_pages_samples_run(page, run_sample):
    for language, sample in SAMPLES[page]:
        assert run_sample(language, sample)
