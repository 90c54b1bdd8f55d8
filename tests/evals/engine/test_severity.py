from evals.engine.severity import SEVERITIES, at_least, worst


def test_high_means_high_or_worse():
    assert [name for name in SEVERITIES if at_least(name, "high")] == ["high", "critical"]


def test_the_worst_goes_by_rank_and_not_by_alphabet():
    assert worst(["medium", "critical", "low"]) == "critical"
    assert worst([]) is None
