"""Which rows an evaluation takes for one request."""

import numpy as np
import pytest

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.core import Field
from widedeep.core.schema import REQUEST_ID


@pytest.fixture(scope="module")
def ranker(handmade):
    return handmade(group=Field(name="request", kind="int64"), context=("region",))


@pytest.fixture(scope="module")
def requests(clicks):
    """Four rows a request, all of one region."""
    request = np.arange(2000) // 4
    return clicks[:2000].assign(request=request, region=clicks.region.to_numpy()[request])


def test_ids_that_stand_for_several_requests_are_refused(ranker, requests, tmp_path):
    reused = requests.assign(request=requests.request % 250).sample(frac=1, random_state=0)
    mixed = (reused.groupby("request").region.nunique() > 1).sum()
    message = rf"{mixed} of the 250 values of 'request'.*context \(region\) varies"
    with pytest.raises(WideDeepError, match=message):
        api.evaluate(model=ranker, data=reused)
    with pytest.raises(WideDeepError, match=message):
        api.promote(model=ranker, to=tmp_path / "live", data=reused, group="request")
    copied = reused.assign(session=reused.request)
    assert api.evaluate(model=ranker, data=copied, group="session").groups.count == 250


def test_a_stray_cell_and_rows_without_a_group_are_no_reused_id(ranker, requests):
    rows = requests[:80].assign(region=lambda rows: rows.region.mask(rows.index == 0))
    rows["request"] = rows.request.mask(rows.index >= 40)
    assert api.evaluate(model=ranker, data=rows).groups.count == 10


def test_a_logs_request_id_stands_in_for_the_group(ranker, requests, write_records, tmp_path):
    expected = api.evaluate(model=ranker, data=requests).metrics
    log = requests.assign(**{REQUEST_ID: "r" + requests.request.astype(str)})
    assert api.evaluate(model=ranker, data=log).groups.column == "request"
    log = log.drop(columns="request")
    assert api.evaluate(model=ranker, data=log).metrics == expected
    assert api.evaluate(model=ranker, data=write_records(log, tmp_path / "log")).metrics == expected
    assert api.promote(model=ranker, to=tmp_path / "live", data=log).passed


def test_the_baselines_group_serves_if_the_data_lacks_the_models(ranker, handmade, requests):
    model = handmade(group=Field(name=REQUEST_ID, kind="bytes"))
    assert api.evaluate(model=model, baseline=ranker, data=requests).groups.count == 500


def test_a_label_that_cannot_be_ranked_says_why(handmade, requests, caplog):
    model = handmade(classes=("no", "maybe", "yes"))
    api.evaluate(model=model, data=requests)
    assert not caplog.messages
    api.evaluate(model=model, data=requests, group="request")
    assert "'y' has no ranking metrics, as its classes have no order" in caplog.text
