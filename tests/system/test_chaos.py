import pytest

from tests.chaos.faults import DECK
from tests.chaos.run import run_chaos
from tests.chaos.setups import SETUPS


@pytest.mark.timeout(600)
def test_one_deck_of_faults_loses_and_doubles_nothing(tmp_path):
    outcome = run_chaos(tmp_path, faults=len(DECK), seed=1, setup=SETUPS["keys"])
    assert outcome.anomalies == []
    assert outcome.untested == []
    assert set(outcome.faults) == {" ".join(card) for card in DECK}
