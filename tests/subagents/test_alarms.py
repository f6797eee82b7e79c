from queue import Queue

from subagents.alarms import set_alarm


def test_alarms_ring_in_order_of_time_and_a_cancelled_one_does_not():
    rung = Queue()
    distant = set_alarm(3600, lambda: rung.put("distant"))
    set_alarm(0.6, lambda: rung.put("second"))
    set_alarm(0.5, lambda: rung.put("cancelled")).cancel()
    set_alarm(0, lambda: rung.put("first"))

    assert [rung.get(timeout=30), rung.get(timeout=30)] == ["first", "second"]
    distant.cancel()
