from hypothesis import given
from hypothesis import strategies as st

from groundwire.streaming.engine.scheduler import Demand, plan

demands = st.lists(st.builds(Demand, st.sampled_from([0, 0, 5, 3000]), st.integers(0, 900)), max_size=20)


def test_live_words_go_before_sources_and_keep_them_short():
    assert plan({"new": Demand(5000, 0), "live": Demand(0, 6)}, 1000, 100) == [("live", 6), ("new", 100)]


def test_sources_get_the_whole_step_when_nothing_is_live():
    assert plan({"old": Demand(700, 20), "new": Demand(700, 0)}, 1000, 100) == [("old", 720), ("new", 280)]


def test_a_long_answer_does_not_crowd_out_a_live_one():
    assert dict(plan({"long": Demand(0, 90_000), "live": Demand(0, 4)}, 100, 10)) == {"live": 4, "long": 96}


@given(demands)
def test_grants_stay_within_demand_and_budget_and_starve_no_one(wanted):
    grants = dict(plan(dict(enumerate(wanted)), 256, 64))
    assert all(0 < tokens <= sum(wanted[key]) for key, tokens in grants.items())
    assert sum(grants.values()) <= 256 + 64
    assert all(key in grants for key, demand in enumerate(wanted) if demand.words and not demand.sources)
    readers = [key for key, demand in enumerate(wanted) if demand.sources]
    assert not readers or readers[0] in grants
