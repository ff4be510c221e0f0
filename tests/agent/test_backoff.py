from tuyere.backoff import Backoff


def test_the_wait_doubles_up_to_the_longest_however_many_tries_fail():
    delays = [Backoff(0.25, 5.0).delay(failures) for failures in (0, 1, 2, 4, 5, 10**6)]
    assert delays == [0.25, 0.5, 1, 4, 5, 5]
