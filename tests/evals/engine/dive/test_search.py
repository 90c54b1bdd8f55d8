from evals.engine.dive.search import Sample, Search


def search(*samples):
    return Search([Sample(frozenset(turns), hit) for turns, hit in samples])


SEEN = [({0, 1, 2}, True)] * 5 + [({0, 1, 2}, False)] * 5 + [({0, 1}, True)] + [({1}, False)] * 30


def test_each_miss_without_a_turn_makes_it_surer_that_the_turn_is_needed():
    sureness = [search(*SEEN, *[({0}, False)] * count).confidence for count in range(12)]
    assert sureness == sorted(set(sureness))
    assert sureness[0] < 0.5 < 0.99 < sureness[-1]


def test_misses_without_a_turn_count_for_nothing_when_the_same_conversation_also_hit():
    misses = [({0, 2}, False)] * 12
    assert search(*SEEN, *misses).confidence > 0.99
    assert search(*SEEN, *misses, ({0, 2}, True)).confidence < 0.05
