"""A real Spark cluster on loopback, and the data source driven by hand, which needs no JVM."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pytest

REQUIRED = os.environ.get("WIDEDEEP_REQUIRE_TOOLS") == "1"
if not REQUIRED and not importlib.util.find_spec("pyspark"):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    """Two executor processes, each of which tries a task twice."""
    if not shutil.which("java"):
        (pytest.fail if REQUIRED else pytest.skip)("Spark needs Java 17 or later")
    import pyspark
    from pyspark.sql import SparkSession

    from widedeep.data.spark import register

    # Workers write under SPARK_HOME, which would be in site-packages.
    home = tmp_path_factory.mktemp("spark")
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.cores.max": "2",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.task.maxFailures": "2",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
        session = builder.getOrCreate()
    register(session)
    yield session
    jvm = session.sparkContext._gateway.proc
    session.stop()
    jvm.stdin.close()
    jvm.wait()


@pytest.fixture
def source():
    from widedeep.data.spark import TFRecordsSource

    return lambda path, **options: TFRecordsSource({"path": str(path), **options})


@pytest.fixture
def schema_of():
    from pyspark.sql.pandas.types import from_arrow_schema

    return lambda columns: from_arrow_schema(pa.table(columns).schema, prefer_timestamp_ntz=True)


@pytest.fixture
def save(source, schema_of):
    """Writes a dict of columns as one task and its commit."""

    def save(columns, path, overwrite=False, **options):
        writer = source(path, **options).writer(schema_of(columns), overwrite)
        writer.commit([writer.write(iter(pa.table(columns).to_batches()))])
        return path

    return save


@pytest.fixture
def load(source):
    """Reads all files into an Arrow table."""

    def load(path, schema=None, **options):
        opened = source(path, **options)
        reader = opened.reader(schema or opened.schema())
        return pa.Table.from_batches(
            batch for partition in reader.partitions() for batch in reader.read(partition)
        )

    return load
