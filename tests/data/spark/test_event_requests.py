import pandas as pd
import pytest

from widedeep import api


def test_events_in_spark_give_the_same_answers(spark, recommender):
    model, tables = api.load(recommender.export), (recommender.past, recommender.users)
    past, users, later = map(spark.createDataFrame, (*tables, recommender.later))
    pd.testing.assert_frame_equal(model.recommend(past, users), model.recommend(*tables), atol=1e-4)
    found = model.evaluate(later, events=past, users=users, slice="country")
    expected = model.evaluate(recommender.later, events=tables[0], users=tables[1], slice="country")
    for own, other in zip([found, *found.slices], [expected, *expected.slices], strict=True):
        assert own.metrics == pytest.approx(other.metrics)
        assert own.popular.metrics == pytest.approx(other.popular.metrics)
    with pytest.raises(api.WideDeepError, match="earlier than their user's last event"):
        model.evaluate(past, events=later, users=users)
