"""Real processes on a real terminal: live progress and Ctrl-C."""

import os
import pty
import re
import select
import signal
import subprocess
import termios
from contextlib import contextmanager

import pytest

from fitd import Client
from tests.client.relay import relay
from tests.service import FITD

ENDLESS = {"model": {"layers": [{"units": 8}]}, "hyperparameters": {"epochs": 1_000_000, "batch_size": 1}}


@contextmanager
def on_a_terminal(fitd, *arguments, stream="stderr"):
    """The process, and a function that waits until the terminal shows a pattern."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    shown = bytearray()

    def expect(pattern):
        while not (found := re.search(pattern, shown.decode(errors="replace"))):
            assert select.select([screen], [], [], 60)[0], shown
            shown.extend(os.read(screen, 1 << 16))
        return found

    def hear_ctrl_c():  # A shell has background jobs ignore it, and their children inherit that.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    streams = {"stdout": subprocess.PIPE, stream: terminal}
    with subprocess.Popen([FITD, *map(str, arguments)], env=fitd.env, preexec_fn=hear_ctrl_c, **streams) as process:
        try:
            yield process, expect
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)


@pytest.fixture(autouse=True)
def no_job_is_left_running(client):
    yield
    client.jobs.cancel(client.jobs.list(limit=1)[0])


def test_train_shows_loss_and_time_left_and_ctrl_c_cancels(fitd, client, line):
    changes = [word for name, value in ENDLESS.items() for word in ("--set", f"{name}={value}")]
    with on_a_terminal(fitd, "train", "--dataset", line.spec["dataset"], "-t", "price", *changes) as (process, expect):
        expect(r"epoch [\d,]+/1,000,000  loss \S+  validation \S+  \d+:\d\d left")
        process.send_signal(signal.SIGINT)
        job = expect(r"Interrupted\. (job_\w+) was cancelled\.")[1]
        assert (process.wait(60), process.stdout.read()) == (130, b"")
    assert client.jobs.get(job).status == "cancelled"


def test_ctrl_c_leaves_a_job_that_was_only_followed(fitd, client, line):
    job = client.jobs.submit({"dataset": line.spec["dataset"], "target": "price", **ENDLESS})
    with on_a_terminal(fitd, "wait", job.id) as (process, expect):
        expect("epoch")
        process.send_signal(signal.SIGINT)
        expect(f"{job.id} goes on")
        assert process.wait(60) == 130
    assert client.jobs.get(job).status == "running"


def test_ctrl_c_before_the_reply_to_the_submission_still_cancels(fitd, client, line):
    def interrupt_once(*_):
        if len(between.seen) == 1:
            os.kill(os.getpid(), signal.SIGINT)
            return "lose"
        return None

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with relay(fitd, interrupt_once) as between, pytest.raises(KeyboardInterrupt) as interrupt:
            Client(between.url).train(line.spec["dataset"], "price", **ENDLESS, tags={"client": "early"})
    finally:
        signal.signal(signal.SIGINT, earlier)
    (job,) = client.jobs.list(tag="client=early")
    assert (job.status, interrupt.value.__notes__) == ("cancelled", [f"{job.id} was cancelled."])


def test_a_job_that_has_ended_costs_one_request_and_no_bar(fitd, line, capsys):
    with relay(fitd) as between:
        Client(between.url).jobs.wait(line, progress=True)
    assert (len(between.seen), capsys.readouterr().err) == (1, "")


def test_a_terminal_gets_a_cells_escapes_as_text(fitd, line, tmp_path):
    (tmp_path / "in.csv").write_text("size,colour,note\n1,red,a\x1b[2Jb\n")
    with on_a_terminal(fitd, "predict", line.model, tmp_path / "in.csv", "--keep", "note", stream="stdout") as (
        _,
        expect,
    ):
        assert expect(r"\na(.+)b,")[1] == r"\x1b[2J"
