import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from gemmlab.runtime.interrupts import uninterrupted
from tests.interrupting import ctrl_c_enabled


def press_ctrl_c(times, survived):
    with uninterrupted():
        for press in range(times):
            signal.raise_signal(signal.SIGINT)
            survived.append(press)


@pytest.mark.parametrize("times", [1, 2])
def test_only_the_first_ctrl_c_waits(times):
    survived = []
    with ctrl_c_enabled():
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c(times, survived)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert survived == [0]


def test_an_ignored_ctrl_c_stays_ignored():
    survived = []
    with ctrl_c_enabled():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        press_ctrl_c(2, survived)
    assert survived == [0, 1]


def test_another_thread_may_use_it():
    with ctrl_c_enabled(), ThreadPoolExecutor() as pool:
        assert pool.submit(press_ctrl_c, 0, []).exception() is None
