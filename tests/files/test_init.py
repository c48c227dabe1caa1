"""`ksharp fit --init`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from ksharp.cli.main import main
from tests.support.live_models import blobs

PLACES = [[0, 0], [40, 400], [80, 0]]


def fit(*flags):
    return CliRunner().invoke(main, ["fit", "rows.npy", "--json", *map(str, flags)])


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", blobs(np.random.default_rng(0), PLACES))


@pytest.mark.parametrize("saved", ["a.json", "a.csv", "a.npz"])
@pytest.mark.parametrize("flags", [(), ("--scales", "1,10")])
def test_ids_carry_over_from_each_kind_of_file_and_to_other_scales(tmp_path, saved, flags):
    (tmp_path / "given.csv").write_text("id,x,y\n9,1,1\n4,79,1\n30,41,401\n")
    assert fit("-k", 3, "--init", "given.csv", "-o", saved).exit_code == 0
    clusters = json.loads(fit("-k", 3, "--init", saved, *flags).stdout)["clusters"]
    found = {one["id"]: np.round(one["center"]).tolist() for one in clusters}
    assert found == {9: [0, 0], 4: [80, 0], 30: [40, 400]}


def test_a_missing_file_is_named():
    result = fit("-k", 3, "--init", "nowhere.npy")
    assert (result.exit_code, "nowhere.npy" in result.stderr) == (1, True)
