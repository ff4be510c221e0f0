import io
import json
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.models import echo_model
from tuyere.engine import open_model
from tuyere.errors import ModelError
from tuyere.model import file

CONTENT = file.encode(echo_model())


def altered(change):
    with zipfile.ZipFile(io.BytesIO(CONTENT)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {**members, "manifest.json": json.dumps(manifest)}.items():
            archive.writestr(name, data)
    return content.getvalue()


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def test_a_model_is_read_back_as_it_was_written():
    assert file.encode(open_model(CONTENT)) == CONTENT


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda manifest, _: manifest.update(format=3), "format 3.*upgrade"),
        (lambda manifest, _: manifest["model"].update(novelty=1), "later tuyere.*upgrade"),
        (lambda manifest, _: manifest["model"].update(outputs={"value": "inputs[7]"}), "does not fit"),
        (lambda manifest, _: manifest["model"].update(outputs={"value": "ages[0]"}), "known answers"),
        (lambda manifest, _: manifest["model"].update(known=None), "known answers"),
        (
            lambda m, _: m["model"].update(stages=[{"kind": "x", "reads": ["inputs"], "writes": "y"}]),
            "upgrade",
        ),
        (
            lambda _, members: members.update({"arrays/0.npy": npy(np.array([print], object))}),
            "array of object",
        ),
        (lambda _, members: members.update({"arrays/1.npy": npy(np.ones((3, 1)))}), "known answers"),
        (lambda _, members: members.pop("arrays/0.npy"), "damaged"),
        (lambda _, members: members.update({"arrays/2.npy": npy(np.ones((0, 2**40)))}), "an empty array"),
        (
            lambda m, _: m["model"].update(
                alarms=[{"name": "a", "reads": "ages[0]", "limit": 1, "on_rows": 10**400}]
            ),
            "on_rows",
        ),
    ],
)
def test_an_unsound_model_is_refused_with_the_reason(change, why):
    with pytest.raises(ModelError, match=why):
        open_model(altered(change))


def test_a_file_cannot_claim_the_checkpoints_of_another_model():
    claiming = altered(lambda manifest, _: manifest["model"].update(former_fingerprint="59aa8f9ef20e4266"))
    assert not open_model(claiming).former_fingerprint


def test_a_model_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(file, "MAX_BYTES", 2**20)
    with pytest.raises(ModelError, match="limit of 1 MiB"):
        open_model(altered(lambda _, members: members.update(padding=bytes(2**21))))


@given(at=st.integers(0, len(CONTENT) - 1), bits=st.integers(1, 255), cut=st.booleans())
def test_damage_is_refused_unless_it_touched_nothing_that_matters(at, bits, cut):
    damaged = CONTENT[:at] + (b"" if cut else bytes([CONTENT[at] ^ bits]) + CONTENT[at + 1 :])
    try:
        model = open_model(damaged)
    except ModelError:
        return
    assert file.encode(model) == CONTENT


def test_a_member_that_understates_its_size_is_not_unpacked_whole():
    content = bytearray(altered(lambda _, members: members.update({"arrays/0.npy": bytes(2**25)})))
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, 100)  # in the zip's directory
    tracemalloc.start()
    with pytest.raises(ModelError, match="damaged"):
        open_model(bytes(content))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
