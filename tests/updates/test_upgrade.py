"""A gateway that was pushed a model under 0.2.0, whose models are migrated when they are loaded."""

import json
import shutil
from contextlib import closing

from support.stored import FOLDER, stored_cases
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.services.status import StatusService
from tuyere.agent.settings.loader import check_settings
from tuyere.agent.updates.ledger import digest_of_file
from tuyere.agent.updates.release import FlashedRelease
from tuyere.agent.updates.service import Updates


def test_a_pushed_model_goes_on_under_the_digest_and_fingerprint_that_it_had(tmp_path):
    own = FOLDER / "models/mixed.tuyere"
    pushed = next(case for case in stored_cases() if case.name == "fleet-on-pumps")
    history = [digest_of_file(own), digest_of_file(pushed.model)]
    folder = tmp_path / "updates"
    folder.mkdir()
    shutil.copy(pushed.model, folder / f"{history[1]}.tuyere")
    (folder / "ledger.json").write_text(json.dumps({"format": 1, "models": {"m": {"history": history}}}))
    sources = {"s": {"type": "serial", "port": "loop://"}}
    settings = check_settings(
        {"state": ".", "sources": sources, "models": {"m": {"file": str(own)}}}, tmp_path
    )

    with closing(Gateway(settings, plans_of(settings))) as gateway:
        status = StatusService(gateway)
        report = Updates(gateway, status, FlashedRelease()).slots["m"].report()
        assert [report.previous, report.running, report.state] == [*history, "running"]
        assert status.snapshot()["models"][0]["fingerprint"] == pushed.fingerprint
