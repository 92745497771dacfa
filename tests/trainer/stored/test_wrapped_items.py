import numpy as np
import pytest

from widedeep.core.example import encode_example
from widedeep.trainer.stored.migrations import migrate_run
from widedeep.trainer.stored.plan import to_npz


@pytest.mark.parametrize(
    ("item", "stored", "expected"),
    [
        (b"np.int64(7)", None, False),
        (b"np.int64(7)", True, True),
        (b"[deleted]", None, False),
        (b"7", None, None),
    ],
)
def test_a_model_that_learned_printed_items_goes_on_reading_them(tmp_path, item, stored, expected):
    example = np.frombuffer(encode_example([("tags", "bytes", [item])]), np.uint8)
    (tmp_path / "sample.npz").write_bytes(to_npz({"examples": [example]}))
    tags = {"type": "categorical", "kind": "bytes", "list": True}
    tags |= {"unwrap_items": stored} if stored else {}
    config = {"label": {"column": "y"}, "features": {"tags": tags}}
    run = migrate_run({"config": config, "resolved": config, "arguments": {}}, tmp_path)
    assert run["resolved"]["features"]["tags"].get("unwrap_items") is expected
