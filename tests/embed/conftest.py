import pytest

from tests.support.tiny_model import write_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def same_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("same"))


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("other"), seed=1)
