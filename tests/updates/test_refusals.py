import io
import json
import zipfile

import pytest
from msgspec.structs import replace

from support import wait_for
from tuyere.agent.updates import orders
from tuyere.agent.updates.isolation import load_in_child
from tuyere.agent.updates.orders import Order
from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.model import file
from tuyere_deploy.keys import Signer

pytestmark = pytest.mark.slow

TOPIC = orders.order_topic("gw", "pump")


def order_for(content, sequence, **changes):
    fields = {"gateway": "gw", "model": "pump", "digest": orders.digest_of(content), "size": len(content)}
    return Order(sequence=sequence, action="install", probation=0, **fields | changes)


def test_what_is_no_valid_order_is_refused_with_its_reason_and_changes_nothing(site):
    content = site.model(50).read_bytes()
    site.client.publish(orders.part_topic(orders.digest_of(content), 0), content, retain=True)
    site.run("push", earlier := site.model(70), "--probation", "0")
    earlier_message = next(body for topic, body in site.client.heard if topic == TOPIC)
    site.run("push", site.first, "--probation", "0")
    before = site.report()
    order = order_for(content, before["sequence"] + 1)
    signed = site.signer.sign(order)
    cases = [
        (content[:2000], "not a signed order"),
        (json.dumps({"order": json.loads(signed)["order"]}).encode(), "not signed"),
        (Signer(site.folder / "stranger.pem").sign(order), "not trusted"),
        (signed.replace(b'"install"', b'"shadow"'), "altered"),
        (signed[:-20], "not a signed order"),
        (site.signer.sign(replace(order, gateway="other")), "addressed to 'other'"),
        (site.signer.sign(replace(order, model="fan")), "no model 'fan'"),
        (site.signer.sign(replace(order, digest="../../escape")), "not a signed order"),
        (site.signer.sign(replace(order, format=2)), "format 2"),
        (earlier_message, "replay"),
        (b" " * 500_000, "too long"),
    ]
    for message, reason in cases:
        site.client.publish(TOPIC, message)
        digest = orders.digest_of(message[: orders.MAX_ORDER_BYTES + 1])

        def refusals(digest=digest):
            return [each["reason"] for each in site.reports()[-1]["refusals"] if each["message"] == digest]

        assert reason in wait_for(refusals)[0]
    assert site.report() == before and before["running"] != site.digest(earlier) and not site.alarms_at(80)


def rewritten(content, change):
    result = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == "manifest.json" else old.read(name))
    return result.getvalue()


def test_a_signed_model_that_will_not_do_is_refused_with_its_reason_while_the_old_goes_on(site):
    good = site.model(50).read_bytes()
    model = load_model(site.model(50))
    wrong = file.encode(replace(model, known=replace(model.known, outputs=model.known.outputs + 1)))
    newer = rewritten(good, lambda text: text.replace(b'"format": %d' % file.FORMAT, b'"format": 99'))
    other_task = site.model(50, "other", task="endpoint").read_bytes()
    cases = [  # what is signed, what the broker has, and the reason
        (good, good[:-10], {}, "cut short"),
        (good, good + b"!", {}, "longer than"),
        (good, good[::-1], {}, "altered"),
        (good, good, {"size": 10**9}, "max_mb"),
        (good[:-100], good[:-100], {}, "damaged"),
        (newer, newer, {}, "format 99"),
        (wrong, wrong, {}, "known answers"),
        (other_task, other_task, {}, "its task is endpoint"),
    ]
    for sequence, (signed, sent, changes, reason) in enumerate(cases, 1):
        site.client.publish(orders.part_topic(orders.digest_of(signed), 0), sent, retain=True)
        site.client.publish(TOPIC, site.signer.sign(order_for(signed, sequence, **changes)), retain=True)
        assert reason in site.wait(sequence=sequence, state="refused")["reason"]
        assert not site.alarms_at(60)
    assert site.alarms_at(120) and [path.name for path in site.agent.state.glob("updates/*")] == [
        "ledger.json"
    ]


def test_a_push_with_a_key_that_is_not_trusted_leaves_a_colleagues_waiting(site):
    site.agent.stop()
    site.run("push", wanted := site.model(70), "--probation", "0")
    stranger = "--signing-key", site.folder / "stranger.pem"
    assert "not trusted" in site.run("push", site.model(50), *stranger, fails=True).err
    site.start()
    site.wait(running=site.digest(wanted))
    assert 'no gateway "wg"' in site.run("push", site.first, "--to", "wg", fails=True).err


def test_a_model_whose_loading_kills_the_process_is_refused(tmp_path, monkeypatch, detector):
    (tmp_path / "msgspec.py").write_text("import os, signal\nos.kill(os.getpid(), signal.SIGILL)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TuyereError, match="ends the process here: Illegal instruction"):
        load_in_child(detector)
