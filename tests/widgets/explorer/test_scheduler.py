import threading

from gemmlab.widgets.explorer.scheduler import Scheduler

PATIENCE = 60


def test_tasks_that_pile_up_coalesce_into_the_newest():
    scheduler, ran = Scheduler("test", grace=PATIENCE), []
    started, release = threading.Event(), threading.Event()

    def first(stop):
        started.set()
        release.wait(PATIENCE)
        ran.append(("first", stop.is_set()))

    scheduler.submit(first)
    assert started.wait(PATIENCE)
    for number in range(5):
        scheduler.submit(lambda stop, number=number: ran.append((number, stop.is_set())))
    assert not scheduler.wait(0)
    release.set()
    assert scheduler.wait(PATIENCE)
    assert ran == [("first", False), (4, False)]


def test_a_superseded_task_is_stopped_once_its_grace_is_over():
    scheduler, ran, started = Scheduler("test", grace=0.01), [], threading.Event()
    scheduler.submit(lambda stop: (started.set(), ran.append(stop.wait(PATIENCE))))
    assert started.wait(PATIENCE)
    scheduler.submit(lambda stop: ran.append(stop.is_set()))
    assert scheduler.wait(2 * PATIENCE)
    assert ran == [True, False]


def test_cancel_stops_the_running_task_and_the_waiting_one_but_no_later_one():
    scheduler, ran, started = Scheduler("test", grace=PATIENCE), [], threading.Event()
    scheduler.submit(lambda stop: (started.set(), ran.append(stop.wait(PATIENCE / 2))))
    assert started.wait(PATIENCE)
    scheduler.submit(lambda stop: ran.append(stop.is_set()))
    scheduler.cancel()
    assert scheduler.wait(PATIENCE)
    scheduler.cancel()
    scheduler.submit(lambda stop: ran.append(stop.is_set()))
    assert scheduler.wait(PATIENCE)
    assert ran == [True, True, False]


def test_a_task_that_raises_is_logged_and_the_next_one_runs(caplog):
    scheduler, ran = Scheduler("test"), threading.Event()
    scheduler.submit(lambda _: 1 / 0)
    assert scheduler.wait(PATIENCE)
    scheduler.submit(lambda _: ran.set())
    assert ran.wait(PATIENCE)
    assert "ZeroDivisionError" in caplog.text
