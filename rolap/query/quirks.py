"""Filters on which DuckDB's optimizer errs. Its answer then depends on the plan, so the text is left as it is."""

import re

from sqlglot import exp

from rolap.query.binder import Binder
from rolap.query.dialect import Ref, function_name
from rolap.query.refusal import Refusal
from rolap.query.star import StarQuery, Term
from rolap.query.time_grain import unit_of

_WITHIN_A_DAY = re.compile(r"(h|min|[mu]?sec|millis|micro|epoch).*|[mu]?")  # DuckDB's spellings, less a final s


def check_quirks(query: StarQuery, binder: Binder) -> None:
    for term in query.terms:
        if "trunc" in term.sql.lower():
            _check_truncations(term)
    for term in (term for term in query.filters if isinstance(term.node, exp.In)):
        # `x IN (1, 2, NULL) AND x = 3` may keep the rows where x is 3.
        is_alone = not any(other != term and other.attributes & term.attributes for other in query.filters)
        if not is_alone and any(map(binder.is_null, term.node.expressions)):
            raise Refusal(f"{term} lists NULL, beside another condition on its column; take NULL out of the list")


def _check_truncations(term: Term) -> None:
    """`date_trunc('hour', d) = x` is taken for a range of days, an empty one if `d` is a DATE."""
    for node in term.node.walk():
        if function_name(node) in ("date_trunc", "datetrunc") and node.find_ancestor(exp.Predicate):
            dates = [ref.this for ref in node.find_all(Ref) if ref.this.type == "DATE"]
            if dates and _WITHIN_A_DAY.fullmatch(unit_of(node.expressions[0])):
                raise Refusal(f"{dates[0].name} is a date, with no hours to truncate; compare the date itself")
