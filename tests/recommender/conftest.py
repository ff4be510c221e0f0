import pytest

from tuyere_trainer.recipes.recommender import methods


@pytest.fixture
def no_extra(monkeypatch):
    """As if gensim and autograd were not installed, which is also much quicker."""
    monkeypatch.setattr(methods, "find_spec", lambda name: None)
