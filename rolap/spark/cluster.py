"""A Spark session for the length of one command, and running a job's SQL on it."""

from __future__ import annotations

import os
import re
import shutil
import signal
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from threading import current_thread, main_thread
from typing import TYPE_CHECKING
from urllib.parse import unquote
from uuid import uuid4

import pyarrow as pa

from rolap.errors import MaterializeError
from rolap.spark.facts import FILES, PARTITIONS, PATH, Facts, Lookup

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_ADDRESS = re.compile(r"local(\[.+\])?|local-cluster\[.+\]|yarn|(sc|spark|k8s)://.+")
_CAUSE = re.compile(r"\[[A-Z]+_[A-Z_.]+\] .+")  # as in [ARITHMETIC_OVERFLOW], under the errors that only pass it on
_MOST_BROADCAST_BYTES = 2**29
_CONNECT_SECONDS = 10

# What the translation takes for granted. A session of the user's gets its own values back.
_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
}
_QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false", "spark.driver.maxResultSize": "0"}


class Cluster(ExitStack):
    """Spark is started by the first job, and stopped on exit unless it was running already."""

    def __init__(self, spark: str | SparkSession) -> None:
        super().__init__()
        self._given = spark
        if isinstance(spark, str):
            _check_address(spark)
        elif not type(spark).__module__.startswith("pyspark.") or not hasattr(spark, "createDataFrame"):
            raise MaterializeError(f"spark= takes an address or a SparkSession, not {type(spark).__name__}.")

    def run(
        self, facts: Facts, lookups: Mapping[Lookup, pa.Table], queries: Sequence[str], purpose: str
    ) -> list[pa.Table]:
        """The rows of each query. Raises MaterializeError, whatever went wrong."""
        with _failing_as(f"Spark could not build {purpose}"), ExitStack() as views:
            spark, frames = self._session, {FILES: self._read(facts)}
            paths = _paths_on_spark(facts.files, frames[FILES])
            for lookup, rows in lookups.items():
                if lookup.name == PARTITIONS:
                    rows = rows.set_column(
                        0, PATH, pa.array([paths[name] for name in rows[PATH].to_pylist()], "string")
                    )
                frame = spark.createDataFrame(rows, lookup.schema)
                frames[lookup.name] = frame.hint("broadcast") if rows.nbytes < _MOST_BROADCAST_BYTES else frame
            names = {name: f"{name}_{uuid4().hex}" for name in frames}
            for name, frame in frames.items():
                frame.createTempView(names[name])
                views.callback(spark.catalog.dropTempView, names[name])
            return [spark.sql(query.format_map(names)).toArrow() for query in queries]

    def _read(self, facts: Facts) -> DataFrame:
        schema = ", ".join(facts.columns.values()) or "rolap_nothing INTEGER"
        reader = self._session.read.schema(schema).option("recursiveFileLookup", "true")  # so, no partitions of its own
        frame = reader.parquet(*(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", _address_of(name)) for name in facts.files))
        return frame.select("*", "_metadata.file_path").toDF(*facts.columns or ["rolap_nothing"], PATH)

    @cached_property
    def _session(self) -> SparkSession:
        spark = self._start(self._given) if isinstance(self._given, str) else self._given
        for name, value in _SETTINGS.items():
            if (old := spark.conf.get(name)) != value:
                spark.conf.set(name, value)
                self.callback(spark.conf.set, name, old or "")
        return spark

    def _start(self, address: str) -> SparkSession:
        from pyspark.sql import SparkSession

        builder = SparkSession.Builder().appName("rolap")
        with _failing_as(f"Can't reach Spark at {address.partition(';')[0]}"):  # what follows may be a token
            if address.startswith("sc://"):
                _wait_for_server(address)
                spark = builder.remote(address).create()
            elif running := SparkSession.getActiveSession():
                if running.conf.get("spark.master") != address:
                    raise MaterializeError("This process already has a SparkSession elsewhere. Pass that as spark=.")
                return running
            else:
                if address.startswith("local"):  # nothing outside this machine needs to reach it
                    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
                if current_thread() is main_thread():  # pyspark takes over Ctrl-C, and never gives it back
                    self.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
                spark = builder.master(address).config(map=dict(_QUIET)).getOrCreate()
        self.callback(spark.stop)
        return spark


def _check_address(address: str) -> None:
    if not _ADDRESS.fullmatch(address):
        raise MaterializeError(
            f"{address!r} is not an address of Spark. Give a master, such as local[*] or spark://host:7077, "
            "or Spark Connect's sc://host:15002."
        )
    is_remote = address.startswith("sc://")
    if not all(map(find_spec, ["pyspark", "grpc"] if is_remote else ["pyspark"])):
        raise MaterializeError('Spark needs an optional extra. In your clone of rolap, run: pip install ".[spark]"')
    home = os.environ.get("JAVA_HOME")
    if not is_remote and not shutil.which("java", path=Path(home, "bin") if home else None):
        remedy = f"JAVA_HOME is {home}, which has no bin/java" if home else "install it, and put java on PATH"
        raise MaterializeError(f"Spark needs Java 17 or later: {remedy}.")


def _wait_for_server(address: str) -> None:
    """Spark Connect's client would keep trying for ten minutes, and say nothing."""
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    with DefaultChannelBuilder(address).toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(timeout=_CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            raise TimeoutError(f"no server answered within {_CONNECT_SECONDS} seconds") from None


def _address_of(name: str) -> str:
    return re.sub("^s3://", "s3a://", name) if "://" in name else f"file://{os.path.abspath(name)}"  # noqa: PTH100


def _paths_on_spark(names: Sequence[str], frame: DataFrame) -> dict[str, str]:
    """Each file as `_metadata.file_path` spells it."""
    found = {unquote(uri): uri.replace("file:///", "file:/", 1) for uri in frame.inputFiles()}
    for name in names:
        if _address_of(name) not in found:
            raise MaterializeError(f"Spark does not see {name}. It passes over names that start with _ or a dot.")
    return {name: found[_address_of(name)] for name in names}


@contextmanager
def _failing_as(message: str) -> Iterator[None]:
    """pyspark raises its own errors, Py4J's, gRPC's and the socket's, with a Java stack in their text."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
            yield
    except MaterializeError:
        raise
    except Exception as error:
        lines = [line.strip(" :.") for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
        first = lines[lines[0].startswith("An error occurred while calling") and len(lines) > 1]
        reason = next((cause[0] for line in lines if (cause := _CAUSE.search(line))), first)
        raise MaterializeError(f"{message}: {reason}. The warehouse is as it was.") from error
