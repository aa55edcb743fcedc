from dataclasses import replace

import pytest

from capsules_np.capsnet.cases import tiny_capsnet
from capsules_np.checks import cases as table
from capsules_np.checks.cases import operation_cases


@pytest.mark.slow
def test_every_row_passes(cli, monkeypatch):
    # tests/models checks every model.
    monkeypatch.setattr(table, "tiny_models", lambda: {"small": tiny_capsnet()})
    status, out, _ = cli("gradcheck")
    assert status == 0 and "FAILED" not in out
    assert "dynamic_routing" in out and "votes.W" in out


def test_a_wrong_gradient_fails_the_command(cli, monkeypatch, rng):
    cases = {name: operation_cases(rng)[name] for name in ("length", "squash")}
    cases["squash"] = replace(cases["squash"], backward=lambda dv, cache: dv)
    monkeypatch.setattr(table, "operation_cases", lambda rng: cases)
    monkeypatch.setattr(table, "model_errors", lambda *args: {})  # the slow part
    status, out, _ = cli("gradcheck")
    assert status == 1
    assert [line.split()[0] for line in out.splitlines() if "FAILED" in line] == ["squash"]
