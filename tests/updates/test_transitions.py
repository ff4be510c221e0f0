"""The table of a slot's transitions, without a gateway."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tuyere.agent.updates.ledger import Entry
from tuyere.agent.updates.lifecycle import KEPT_PUSHES, NEXT, Phase, Trigger, after, phase_of, trigger_of
from tuyere.agent.updates.orders import Order

START = Entry(history=("own",))
ORDERS = st.tuples(
    st.sampled_from(["install", "shadow", "rollback"]),
    st.sampled_from([*"abcdefg", "own"]),
    st.sampled_from([0, 60]),
)


def ordered(entry, action, digest, probation=60):
    order = Order(gateway="gw", model="m", sequence=1, action=action, digest=digest)
    return after(entry, trigger_of(order, entry, probation), digest, probation)


@given(st.lists(ORDERS | st.sampled_from([Trigger.PASS, Trigger.FAIL, Trigger.ABANDON]), max_size=30))
def test_whatever_happens_there_is_a_proven_model_to_fall_back_on(happenings):
    entry = START
    proven = {"own"}
    for each in happenings:
        if isinstance(each, Trigger):
            if (phase_of(entry), each) in NEXT:
                entry = after(entry, each)
        elif (each[0] != "rollback" or each[1] in entry.history) and not (
            each[0] == "shadow" and entry.probation
        ):
            entry = ordered(entry, *each)
        if not entry.probation:
            proven.add(entry.history[-1])
        assert entry.history[0] == "own" and len(entry.history) <= 1 + KEPT_PUSHES
        assert set(entry.history[:-1]) <= proven
        assert not (entry.shadow and entry.probation)
        assert bool(entry.starts) == (phase_of(entry) != Phase.STEADY)


def test_a_rollback_to_the_model_on_probation_does_not_end_its_probation():
    on_probation = replace(ordered(START, "install", "a"), starts=2)
    assert ordered(replace(on_probation, state="refused"), "rollback", "a", 5) == on_probation


def test_pushing_the_proven_model_again_is_a_rollback():
    assert ordered(ordered(START, "install", "a"), "install", "own") == START


def test_passing_a_probation_does_not_hide_that_a_later_order_was_refused():
    on_probation = ordered(START, "install", "a")
    assert after(on_probation, Trigger.PASS).state == "running"
    passed = after(replace(on_probation, state="refused", reason="too large"), Trigger.PASS)
    assert (passed.state, passed.reason, passed.probation) == ("refused", "too large", 0)
