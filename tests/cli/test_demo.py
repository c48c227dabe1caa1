import re
import signal

import numpy as np
import pytest

from tests.support.manual import examples
from tests.support.processes import run_ksharp


@pytest.mark.slow
def test_the_fleet_gives_the_names_and_the_two_faults_that_the_readme_shows():
    def facts(output):
        """Less what depends on how the workers' chunks fell: order, scores and a leak's start."""
        lines = re.sub(r"(?m)^(\w+-\d) .* (\w+)$", r"\1, \2", output).splitlines()
        return sorted(sorted(re.split(", |%  ", line)) for line in lines)

    result = run_ksharp("demo")

    assert result.returncode == 0, result.stderr
    assert facts(result.stdout) == facts(examples("../README.md", "text")[0])
    assert ["memory", "web-3"] in facts(result.stdout)
    assert ["cpu", "db-2"] in facts(result.stdout)


@pytest.mark.slow
def test_a_file_larger_than_the_embedded_broker_holds(tmp_path):
    rows = np.random.default_rng(0).normal(size=(3000, 1024))
    rows[7, 0] = np.nan
    np.save(tmp_path / "wide.npy", rows)

    result = run_ksharp("demo", tmp_path / "wide.npy", "-k", 2)

    assert "Sent 3,000, counted 2,999, rejected 1." in result.stdout, result.stderr


@pytest.mark.slow
def test_a_table_keeps_its_columns_names(tmp_path):
    (tmp_path / "rows.csv").write_text("cpu,disk\n1,2\n2,1\n8,9\n")

    result = run_ksharp("demo", tmp_path / "rows.csv")

    assert re.search(r"cost +cpu +disk", result.stdout), result.stderr


def test_a_file_with_no_usable_row_ends_with_a_message(tmp_path):
    np.save(tmp_path / "void.npy", np.full((3, 2), np.nan))

    result = run_ksharp("demo", tmp_path / "void.npy")

    assert result.returncode == 1
    assert "None of the 3 rows holds a vector" in result.stderr


@pytest.mark.slow
def test_an_interrupt_ends_it_quietly(start_ksharp, tmp_path):
    many_rows = np.random.default_rng(0).integers(256, size=(10**7, 2), dtype=np.uint8)
    np.save(tmp_path / "long.npy", many_rows)
    demo = start_ksharp("demo", tmp_path / "long.npy")
    demo.wait_until(lambda: "Counted" in demo.log)

    demo.process.send_signal(signal.SIGINT)

    assert demo.wait() == 1
    assert demo.log.endswith("Aborted!\n")
