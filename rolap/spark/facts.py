"""A view over Parquet as Spark is to read it: the very files that DuckDB listed, with the types that DuckDB gave."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from sqlglot import exp

from rolap.catalog import Catalog
from rolap.names import Column, TableName
from rolap.parquet.files import Files, partition_keys
from rolap.parquet.view import with_files
from rolap.query.binder import Binder
from rolap.query.dialect import Node
from rolap.query.joins import where
from rolap.query.refusal import Refusal
from rolap.query.rooting import Star
from rolap.query.scope import Scope
from rolap.query.star import Term
from rolap.query.statement import Statement
from rolap.quoting import fold, literal, quote
from rolap.spark.expressions import Translator
from rolap.spark.types import FLOATS, constant, is_read_alike, spark_type
from rolap.tokens import tokenize

FILES = "rolap_files"
PARTITIONS = "rolap_partitions"
PATH = "rolap_path"
"""The column of both that holds a file's path."""

_CHANGING_OPTIONS = frozenset(["schema", "bound_schema", "encryption_config", "int96_as", "utf8_validation"])


@dataclass(frozen=True)
class Lookup:
    """A small table that DuckDB makes and Spark joins."""

    name: str
    sql: str
    schema: str  # Spark's

    @staticmethod
    def of(name: str, columns: Sequence[Column], relation: str) -> "Lookup":
        sql = f"SELECT {', '.join(column.name for column in columns)} FROM {relation}"
        return Lookup(name, sql, ", ".join(f"{column.name} {spark_type(column.type)}" for column in columns))


@dataclass(frozen=True)
class Facts:
    """Spark's SQL names each of its tables in braces, as a template for `str.format`."""

    sql: str
    files: Sequence[str]
    columns: Mapping[str, str]  # the name in `sql` of each column of the files, with its name and type there
    lookups: Sequence[Lookup]


def read_facts(table: TableName, wanted: Mapping[Column, str], catalog: Catalog, only: Collection[str] | None) -> Facts:
    """A SELECT of some of a view's columns under other names, from `only` some files or all. Raises Refusal."""
    files = check_scannable(table, catalog)
    binder = Binder(catalog)
    outputs, filters = _read_view(files, binder)
    read: dict[Column, str] = {}

    def column(term: Term) -> Node | None:
        source = term.attribute and term.attribute.column
        if not source:
            return None
        value = exp.column(read.setdefault(source, f"file_{len(read)}"))
        # A filter on a bare column goes down to Spark's Parquet reader, where -0.0 is not 0.
        return exp.Mul(this=value, expression=constant("1", source.type)) if source.type in FLOATS else value

    def translated(term: Term, kind: str | None = None) -> str:
        try:
            return spark_sql(Translator(binder, column).translate(term.node, kind))
        except Refusal as refusal:
            reason = str(refusal).replace("joined 0.", "")  # which is how a term names the scan
            raise Refusal(f"in the view {table}, {reason}") from refusal

    by_column = dict(zip(files.columns, outputs, strict=True))
    items = [f"{translated(by_column[its])} AS {name}" for its, name in wanted.items()]
    conditions = [translated(term, "BOOLEAN") for term in filters]

    names = files.names[0] if only is None else list(only)
    if len(set(names)) < len(names):
        raise Refusal(f"{table} names a file twice")
    if any(fold(its.name) == "file_row_number" for its in read):
        raise Refusal("it reads file_row_number, which is DuckDB's own")
    by_file = {its: name for its, name in read.items() if fold(its.name) in _named_by_path(files)}
    _check_stored_types(files, names, read.keys() - by_file.keys())
    stored = {
        name: f"{exp.to_identifier(its.name, quoted=True).sql('spark')} {spark_type(its.type)}"
        for its, name in read.items()
        if its not in by_file
    }
    source = f"{{{FILES}}} JOIN {{{PARTITIONS}}} USING ({PATH})" if by_file else f"{{{FILES}}}"
    lookups = [_partitions(files, names, by_file)] if by_file else []
    return Facts(f"SELECT {', '.join(items) or 1} FROM {source}{where(conditions)}", names, stored, lookups)


def check_scannable(table: TableName, catalog: Catalog) -> Files:
    files = catalog.files(table)
    assert files
    if not files.is_appendable:
        raise Refusal(f"the view {table} does more than select from one read_parquet() and filter it")
    if options := _CHANGING_OPTIONS & files.view.scans[0].options.keys():
        raise Refusal(f"the view {table} reads its files with {min(options)}, which Spark does not have")
    return files


def spark_sql(node: Node) -> str:
    return node.sql("spark").replace("{", "{{").replace("}", "}}")


def _check_stored_types(files: Files, names: Sequence[str], read: Collection[Column]) -> None:
    may_lack = files.view.scans[0].options.get("union_by_name") in ("true", "1")
    for column, stored in files.stored_types(names):
        if column in read and not (is_read_alike(stored, column.type) if stored else may_lack):
            raise Refusal(f"{column.name} is read as {column.type}, but is {stored or 'missing'} in some files")


def _read_view(files: Files, binder: Binder) -> tuple[list[Term], Sequence[Term]]:
    """The view's columns and filters, as terms over the columns of its scan."""
    # An empty table in the scan's place spares naming every file for each question to the binder.
    columns = ", ".join(f"NULL::{column.type} AS {quote(column.name)}" for column in files.scanned_columns)
    sql = files.view.on_relation(f"(SELECT {columns})")
    statement = Statement(sql, tokenize(sql), binder, facts=())
    scope = Scope(statement, statement.selects()[-1])
    star = Star(scope, scope.instances[0])
    outputs = [star.term(node.copy()) for item in scope.select.expressions for _, node in scope.outputs(item)]
    return outputs, star.filters


def _named_by_path(files: Files) -> set[str]:
    """The columns that come from a file's path. Being listed in the folders' names is not enough to make one so."""
    keys = {frozenset(fold(unquote(key)) for key in partition_keys(name)) for name in files.names[0]}
    option = files.view.scans[0].options.get("hive_partitioning", "true")
    if option not in ("true", "1", "false", "0"):
        raise Refusal("its hive_partitioning is not plainly true or false")
    is_hive = len(keys) == 1 and option in ("true", "1")
    return {*(keys.pop() if is_hive else ()), "filename"}


def _partitions(files: Files, names: Sequence[str], columns: Mapping[Column, str]) -> Lookup:
    """Spark has its own way to read a folder's name, so DuckDB gives each file's values, from its first row."""
    if any(fold(column.name) == "file_row_number" for column in files.scanned_columns):
        raise Refusal("a column named file_row_number hides DuckDB's own, by which partitions are read")
    values = ", ".join(f"{quote(column.name)} AS {name}" for column, name in columns.items())
    firsts = f"filename IN ({', '.join(map(literal, names))}) AND file_row_number = 0"
    scan = with_files(files.view.scans[0].sql, files.names).removeprefix("SELECT *")
    typed = [Column(PATH, "VARCHAR"), *(Column(name, column.type) for column, name in columns.items())]
    return Lookup.of(PARTITIONS, typed, f"(SELECT filename AS {PATH}, {values} {scan} WHERE {firsts})")
