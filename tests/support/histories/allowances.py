"""All that the oracle lets pass, and why. Times are in seconds.

No agent could do better:

- An undated reading that the broker sends again is like a new one, so its excursion may be announced twice.
- So may an excursion that comes in two parts, because live readings overtook its start.
- A reading stands until the next is heard, so a delay may run out while the one that ends it is held up.
- A clock that stops or is set within a backlog leaves only arrival to measure by. A step forward is told
  from a gap only in a device that has been keeping its pace, live.
- A held-up reading from a clock that was just set back is like an old one, so its alarm need not go on
  standing.
- A retained message without a time is of unknown age. So is a delay, if the gateway's clock was set while
  the agent was down.

The manual says so:

- An undated change that the broker kept may have stood for the whole outage.
- A late excursion is not announced if its alarm stood at the time.
- The wait for something that does not come begins anew at a restart, a push or a rollback, and when a
  device's rows begin to be dropped as repeats.
- A device that nothing names is not missed before its third message in one run of the agent.
- A detector is owed only readings that come in order, and only while none of its signals is invalid.

Weaknesses of the detector, which are let pass so that all else can be tested:

- While its averages still remember a fault, it may clear and alarm once more: after a kill, or when a
  signal that was invalid comes back.
- After a kill it takes the time since its last checkpoint for a gap, and scores again what is resent from
  that time. `inventing.py` leaves out such resends.
"""

TICK = 1.1  # what time alone brings about is seen once a second
CATCH_UP = 4.0  # after a start or a reconnection, the broker's backlog is read before any delay ends
MARGIN = 1.5  # an excursion or a silence this near to its delay may go either way
PACE_ROWS = 5  # live readings, from which a device's pace is known
PACE_ERROR = 0.25  # a share: an undated backlog is timed by that pace, which a device does not keep exactly
TOGETHER = 1.0  # two signals that change within this may have been sent as one round
ROUND = 30.0  # the longest that a `when` waits for the rest of a round
UPLOAD = 4.0  # a late backlog is joined to the present once no more of it comes
SLOW_UPLOAD = 604.0  # which takes longer to be sure of, if it follows other late readings
NEW_CLOCK_ROWS = 6  # three show that a clock was set back, and a restart or a backlog may spoil three
NEW_CLOCK_SECONDS = 2.0  # for which they must also tick at the pace of arrival
DETECTOR_ROWS = 3  # a detector takes a median of three, so fewer faulty readings may pass
DETECTOR_MEMORY = 120.0  # for which its averages, or a new model's, may remember a gross fault
HELD = 55.0  # a new model may not clear an alarm in its first 48 rows
WARM_UP = 230.0  # a newcomer's 200 rows, and the wait for other newcomers
GRACE = 2.0  # trouble with a source or a sink that is no news
RETRY = 60.0  # between tries of a webhook
POISON = {400: 25.0, 500: 290.0}  # by status: the five or fifteen tries that put the blame on a message
