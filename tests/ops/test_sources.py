import pytest

from ksharp.ops.catalogue import MAX_SOURCE_LABELS
from ksharp.stats import FleetStats, MergerStats, Report, ResultStats, Suspect


@pytest.fixture
def series(registry):
    def of(name):
        samples = (sample for family in registry.collect() for sample in family.samples)
        return {one.labels.get("source"): one.value for one in samples if one.name == name}

    return of


def test_the_worst_suspects_are_named_until_they_have_been_quiet_a_while(metrics, clock, series):
    labeller = metrics.observer("labeller")
    labeller.committed(Report(suspects=[Suspect(str(n), "cpu", 5 + n) for n in range(10_000)]))
    assert len(series("ksharp_source_outliers")) == MAX_SOURCE_LABELS

    clock.now_s = 600
    labeller.committed(Report(suspects=[Suspect("9999", "disk", 20_000)]))
    clock.now_s = 1000
    labeller.reached_broker()

    assert series("ksharp_source_outliers") == {"9999": 20_000}


def test_silent_sources_are_counted_and_the_latest_are_named(metrics, series):
    def report(silent_s):
        result = ResultStats("default", 1, 0, 5, 5.0, 2.0, 3, fleet=FleetStats(900, 0, silent_s))
        return Report(merger=MergerStats(results=[result]))

    merger = metrics.observer("merger")
    merger.restored(report({str(n): 1000.0 + n for n in range(500)}))
    assert series("ksharp_silent_sources") == {None: 500}
    assert len(series("ksharp_source_silent_seconds")) == MAX_SOURCE_LABELS

    merger.committed(report({"7": 2000.0}))
    assert series("ksharp_source_silent_seconds") == {"7": 2000}
