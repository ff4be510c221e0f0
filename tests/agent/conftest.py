import pytest

from support.agent import Agent

HOT = '[alarms.hot]\nsignal = "a"\nabove = 80\n'


@pytest.fixture
def gateway(tmp_path, broker):
    """Makes an agent from TOML, with the broker and `plant/+` added."""

    def make(settings=HOT, *words):
        (tmp_path / "gateway.toml").write_text(settings)
        return Agent(
            tmp_path, tmp_path / "gateway.toml", "--broker", broker.url, "--topic", "plant/+", *words
        )

    return make
