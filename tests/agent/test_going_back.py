"""What this version keeps must still serve 0.2.0, to which a flashed gateway can go back."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

from msgspec import msgpack

from support.agent import Agent
from support.stored import FOLDER


def checkpoints(state):
    with closing(sqlite3.connect(state / "state.db")) as database:
        rows = database.execute("SELECT key, value FROM shelves WHERE shelf = 'checkpoints/pumps'")
        return {device: msgpack.decode(content) for device, content in rows}


def test_the_checkpoints_of_a_migrated_model_are_not_written_over(tmp_path, broker, client):
    readings = json.loads(gzip.decompress((FOLDER / "agent/next.json.gz").read_bytes()))["readings"][0]
    before = checkpoints(shutil.copytree(FOLDER / "agent/state", tmp_path / "state"))
    with Agent(tmp_path, FOLDER / "agent/gateway.toml", "--broker", broker.url) as agent:
        agent.wait_for_sources()
        for reading in readings:
            client.publish(f"plant/{reading.pop('device')}/state", reading)
        agent.wait_for_rows(len(readings))
        agent.stop()
    assert checkpoints(tmp_path / "state") == before
