import pytest

from tuyere_trainer.tables import Roles, TableOptions, read_tables


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save):
    """Reads each content as a file of its own."""

    def run(*contents, roles=None, **options):
        paths = [save(content, f"{name}.csv") for name, content in zip("abcdef", contents, strict=False)]
        return read_tables(paths, TableOptions(**options), roles or Roles())

    return run
