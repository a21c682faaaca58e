"""A job is scored on the GPU as its model is served on a CPU."""

import threading

import numpy as np
import pytest

from fitd_workers.trainers.gradient.engines.cuda import answers
from fitd_workers.trainers.gradient.engines.cuda.batched_trials import train_together
from tests.gpu.recipes import RECIPES, recipe
from tests.gradient.cases import answer


@pytest.mark.parametrize("name", RECIPES)
def test_answers_in_pieces_equal_numpys(device, monkeypatch, name):
    monkeypatch.setattr(answers, "PIECE_NUMBERS", 100)
    one = recipe(name)
    networks, x = one.train()[0].networks, one.rows.x
    got = answers.answers_on(device, networks, one.head, [x[:30], x[30:]], lambda: None)
    np.testing.assert_allclose(got, answer(networks, one.head, x), atol=1e-5)


def test_a_trial_among_others_is_scored_on_the_devices_thread_and_can_be_cancelled(device):
    one, threads = recipe("adam"), []

    def cancel():
        threads.append(threading.current_thread())
        raise InterruptedError

    def trial():
        networks = one.train(device=device)[0].networks
        with pytest.raises(InterruptedError):
            answers.answers_on(device, networks, one.head, [one.rows.x], cancel)

    train_together(device, [trial, trial], MemoryError)
    assert threads == [threading.main_thread()] * 2
