import pyarrow as pa
import pytest

from widedeep.config import schema_of
from widedeep.data.inference.infer import infer_config
from widedeep.data.sources.opening import open_source


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes below the test's folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def read_wire():
    """Each column as the model would get it. Without a config, one is inferred for the label y."""

    def read(data, config=None, **options):
        source = data
        if config is None:
            inferred = infer_config(data, label="y", **options)
            source, config = inferred.source, inferred.config
        schema = schema_of(config)
        batches = list(open_source(source, config.data).batches(schema.training_fields, schema))
        return {
            field.name: pa.concat_arrays([b.wire(field.name) for b in batches]).to_pylist()
            for field in schema.training_fields
        }

    return read
