"""No command overwrites a user's file, loses a run, or leaves its caller changed."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from capsules_np import _files, loop
from capsules_np.cli import output
from capsules_np.training import fit, load_bundled, load_checkpoint

QUICK = "--model", "cnn", "--epochs", 2, "--batch-size", 22
POSIX = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and devices")


@pytest.mark.parametrize("command", ["predict", "parse"])
def test_plot_leaves_a_picture_that_it_did_not_draw(command, refused, mnist):
    for k in range(3):
        Image.fromarray(mnist.test.images[k, :, :, 0]).save(f"{k}.png")
    before = Path("0.png").read_bytes()
    assert "0.png: exists, and is not a figure" in refused(
        command, "--plot", "0.png", "1.png", "2.png"
    )
    assert Path("0.png").read_bytes() == before


@pytest.mark.parametrize("kind", output.PLOT_FORMATS)
def test_plot_replaces_its_own_figure_whole_or_not_at_all(kind, tmp_path, monkeypatch):
    plot, figure = tmp_path / f"seen.{kind}", Figure((1, 1))
    output.save_figure(figure, plot)
    output.check_plot_path(plot, [])
    before = plot.read_bytes()

    def full_disk(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(figure, "savefig", full_disk)
    with pytest.raises(OSError, match=plot.name):
        output.save_figure(figure, plot)
    assert plot.read_bytes() == before and list(tmp_path.iterdir()) == [plot]


def test_save_replaces_a_checkpoint_and_nothing_else(toy, tmp_path):
    trained, before = load_bundled("glom"), toy.read_bytes()
    (tmp_path / "notes.txt").write_text("mine")
    for path in (toy, tmp_path / "notes.txt"):
        with pytest.raises(ValueError, match="is not a checkpoint"):
            trained.save(path)
    assert toy.read_bytes() == before
    for name in ("glom", "em"):
        load_bundled(name).save(tmp_path / "model.npz")
    assert load_checkpoint(tmp_path / "model.npz").name == "em"


def test_a_rename_that_is_blocked_for_a_moment_does_not_end_a_run(cli, toy, monkeypatch):
    rename, calls = Path.replace, []

    def blocked_twice_in_three(old, new):
        calls.append(new)
        if len(calls) % 3:
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(old, new)

    monkeypatch.setattr(Path, "replace", blocked_twice_in_three)
    monkeypatch.setattr(_files, "RENAME_PAUSE", 0)
    assert cli("train", "--data", toy, *QUICK)[0] == 0 and len(calls) > 9


@POSIX
def test_sigterm_saves_as_ctrl_c_does(cli, toy, monkeypatch):
    cli("train", "--data", toy, *QUICK, "--out", "whole")
    step, handler = loop.adam_step, signal.getsignal(signal.SIGTERM)

    def terminated_in_the_fifth(old, *args, **keywords):
        if old.step == 4:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(old, *args, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "adam_step", terminated_in_the_fifth)
        status, _, err = cli("train", "--data", toy, *QUICK, "--out", "stopped")
    assert status == 143 and "saved at step 4" in err
    assert signal.getsignal(signal.SIGTERM) is handler
    assert cli("train", "--resume", "--out", "stopped")[0] == 0
    assert Path("whole/model.npz").read_bytes() == Path("stopped/model.npz").read_bytes()


def test_an_interrupted_fit_returns_what_it_has_learned(toy_arrays, monkeypatch, tmp_path):
    step = loop.adam_step

    def interrupted_in_the_fifth(old, *args, **keywords):
        if old.step == 4:
            raise KeyboardInterrupt
        return step(old, *args, **keywords)

    monkeypatch.setattr(loop, "adam_step", interrupted_in_the_fifth)
    with pytest.warns(UserWarning, match="interrupted after step 4 of 9"):
        trained = fit("cnn", toy_arrays["x_train"], toy_arrays["y_train"], 3, 22, progress=False)
    trained.save(tmp_path / "model.npz")
    assert len(load_checkpoint(tmp_path / "model.npz").curves["loss"]) == 4


def test_a_resumed_run_notices_another_test_split(cli, refused, toy, toy_arrays):
    cli("train", "--data", toy, *QUICK, "--out", "run")
    np.savez(toy, **toy_arrays | {"x_test": toy_arrays["x_test"][::-1]})
    assert "test split has changed" in refused("train", "--resume", "--out", "run")


def test_a_checkpoint_names_its_data_but_not_its_owners_folders(cli, refused, toy, tmp_path):
    (tmp_path / "alice").mkdir()
    data = toy.rename(tmp_path / "alice" / "toy.npz")
    cli("train", "--data", data, *QUICK, "--out", "run")
    load_checkpoint("run/model.npz").save("shared/model.npz")
    for file in ("run/model.npz", "shared/model.npz"):
        meta = str(np.load(file)["meta"])
        assert json.loads(meta)["data"]["path"] == "toy.npz" and "alice" not in meta

    shutil.move("run", "shared/moved")
    assert cli("train", "--resume", "--out", "shared/moved")[0] == 0
    assert "--data" in refused("train", "--resume", "--out", "shared")
    assert cli("train", "--resume", "--out", "shared", "--data", data)[0] == 0


def test_main_leaves_its_caller_as_it_was(cli, toy, monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda *_, **__: pytest.fail("it called the C library"))
    filters = list(warnings.filters)
    assert cli("predict", "gone.png")[0] == 2 and warnings.filters == filters


@pytest.mark.parametrize(("saves", "advice"), [(0, "Nothing was saved"), (1, "--resume")])
def test_a_full_disk_advises_resuming_only_what_was_saved(saves, advice, cli, toy, monkeypatch):
    save, calls = np.savez, []

    def filling(file, **arrays):
        calls.append(file)
        if len(calls) > saves:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(file, **arrays)

    monkeypatch.setattr(np, "savez", filling)
    status, _, err = cli("train", "--data", toy, *QUICK)
    assert status == 1 and "No space left" in err and advice in err
    assert ("--resume" in err) == bool(saves)


@POSIX
def test_results_that_cannot_be_written_get_a_message(tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.eye(2, 784), "%d", ",")
    command = [sys.executable, "-m", "capsules_np", "predict", "--json", tmp_path / "rows.csv"]
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and result.stderr.endswith("(No space left on device)\n")


@POSIX
@pytest.mark.slow
def test_the_papers_model_trains_in_processes_where_shared_memory_is_small(mnist, tmp_path):
    """As in Docker. It needs the right to mount a file system in a namespace of its own."""
    limited = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    limited += ['mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*limited, "true"]).returncode:
        pytest.skip("cannot make a small /dev/shm here")
    np.savez(tmp_path / "few.npz", x=mnist.train.images[:40], y=mnist.train.labels[:40])
    program = (
        "from capsules_np.training import processes; processes.LONG_RUN = 1\n"
        "from capsules_np.cli import main; raise SystemExit(main())"
    )
    flags = "--model paper --data few.npz --epochs 1 --batch-size 16 --shard-size 4 --threads 4"
    command = [*limited, sys.executable, "-c", program, "train", *flags.split()]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
