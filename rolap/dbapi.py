"""The module that PEP 249 asks for."""

from datetime import date, datetime, time
from operator import attrgetter

import duckdb

from rolap.cursor import Column as Column
from rolap.cursor import Cursor as Cursor
from rolap.cursor import DataError as DataError
from rolap.cursor import IntegrityError as IntegrityError
from rolap.cursor import InterfaceError as InterfaceError
from rolap.cursor import InternalError as InternalError
from rolap.cursor import NotSupportedError as NotSupportedError
from rolap.cursor import OperationalError as OperationalError
from rolap.cursor import ProgrammingError as ProgrammingError
from rolap.errors import Error as Error
from rolap.errors import QueryError
from rolap.warehouse import connect as connect

apilevel = "2.0"
threadsafety = 1
paramstyle = "qmark"

STRING, BINARY, NUMBER, DATETIME, ROWID = attrgetter("STRING", "BINARY", "NUMBER", "DATETIME", "ROWID")(duckdb)
Date, Time, Timestamp, Binary = date, time, datetime, bytes
DateFromTicks, TimestampFromTicks = date.fromtimestamp, datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    return datetime.fromtimestamp(ticks).time()


Warning = duckdb.Warning
DatabaseError = QueryError
