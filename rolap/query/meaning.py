"""What an expression depends on besides its rows: the clock, settings and macros; and whether it can fail."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from rolap.catalog import Catalog, Reach
from rolap.names import EXPRESSION_SETTINGS, ORDER_SETTINGS
from rolap.query.binder import Binder
from rolap.query.dialect import Node, Raw, Ref, Slot, bare, function_name
from rolap.query.refusal import Refusal
from rolap.query.star import Table, Term
from rolap.tokens import tokenize

Meaning = Mapping[str, str]
"""The settings and macros that stored values were computed under."""

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Between)
_HARMLESS = (Ref, Raw, exp.Paren, exp.Connector, exp.Not, exp.Is, exp.Like, exp.ILike, exp.Case, exp.If, exp.Extract)
_HARMLESS_FUNCTIONS = frozenset(
    ["coalesce", "upper", "lower", "length", "encode", "signbit", "date_trunc", "year", "quarter", "month", "day"]
)


def is_momentary(term: Term, binder: Binder) -> bool:
    return binder.catalog.is_momentary(_reach(term, binder))


def meaning_of(terms: Iterable[Term], binder: Binder) -> dict[str, str]:
    """What must stay as it is for stored values of these terms to hold. Refuses terms that can't be stored."""
    catalog = binder.catalog
    names = {"default_collation"}
    for term in terms:
        if term.attribute:
            continue
        reach = _reach(term, binder)
        if "select" in reach.words or term.node.find(exp.Query):
            raise Refusal(f"{term} has a subquery, whose tables could change unseen; join them instead")
        if is_momentary(term, binder) or term.node.find(Slot):
            raise Refusal(f"{binder.show(str(term))} changes with time or with the session; use a fixed value")
        if any(kind.is_type(exp.DType.USERDEFINED) for kind in term.node.find_all(exp.DataType)):
            raise Refusal(f"{term} casts to a type that could be redefined; use a built-in type")
        macros = reach.calls & catalog.functions.users
        names |= {*EXPRESSION_SETTINGS, *(f"{name}()" for name in macros)}
        if macros:
            _check_arguments_are_given(term, macros, catalog)
            names.add("search_path")
        if any("sort" in name or "grade" in name for name in reach.calls):
            names.update(ORDER_SETTINGS)
        if macros or _touches_time_zone(term, binder):
            names |= {"TimeZone", "Calendar"}
    return {name: _current(name, catalog) for name in sorted(names)}


def _check_arguments_are_given(term: Term, macros: frozenset[str], catalog: Catalog) -> None:
    """DuckDB does not tell a macro's default arguments, so a change to one could not be noticed."""
    for name in macros:
        overloads = catalog.functions.macros[name].splitlines()
        signatures = [line.partition("]")[0] for line in overloads if line.startswith("[")]
        most = max(signature.count(",") + (signature != "[") for signature in signatures)
        given = [len(node.expressions) for node in term.node.walk() if function_name(node) == name]
        is_nested = any(f"{name}(" in catalog.functions.macros[other].lower() for other in macros)
        if is_nested or min(given, default=0) < most:
            raise Refusal(f"{name}() may take a default argument that could change unseen; call it with all of them")


def check_meaning(meaning: Meaning, catalog: Catalog) -> None:
    for name, then in meaning.items():
        if (now := _current(name, catalog)) != then:
            what = f"the macro {name} has changed" if name.endswith("()") else f"{name} is {now!r}, and was {then!r}"
            raise Refusal(f"{what} since it was built; change that back, or rebuild it")


def check_builtins(catalog: Catalog) -> None:
    """rolap's own SQL relies on DuckDB's functions."""
    if overridden := catalog.functions.overridden:
        raise Refusal(f"a macro hides DuckDB's own {min(overridden)}(); rename the macro")


def check_cannot_fail(filters: Iterable[Term], joins: Iterable[Table], binder: Binder) -> None:
    """A source may hold rows that the query's own joins drop first, and in a transaction there is no second try."""
    risky = [str(term) for term in filters if not term.is_flag and can_fail(term, binder)]
    risky += [f"the join to {join.name}" for join in joins if join.casts_text]
    if risky:
        raise Refusal(
            f"{risky[0]} could fail on a row that the query never reads, and end the transaction; commit first"
        )


def can_fail(term: Term, binder: Binder) -> bool:
    """Whether some value of its attributes may make the term raise an error. True when unsure."""
    for node in term.node.dfs(prune=lambda inner: not inner.find(Ref)):
        if not node.find(Ref):
            if node.find(exp.Query):
                return True
        elif isinstance(node, _COMPARISONS):
            if _casts_text(node, binder):
                return True
        elif isinstance(node, exp.Cast):
            if not _is_safe_cast(node, binder):
                return True
        elif not isinstance(node, _HARMLESS) and function_name(node) not in _HARMLESS_FUNCTIONS:
            return True
    return False


def _casts_text(comparison: Node, binder: Binder) -> bool:
    """`zip = 12345` casts every zip to a number."""
    sides = [bare(side) for side in comparison.iter_expressions()]
    if any(isinstance(side, exp.Query) for side in sides):
        return True
    reads_text = any(side.find(Ref) and binder.type_of(Term.of(side)) == "VARCHAR" for side in sides)
    return reads_text and any(binder.type_of(Term.of(side)) != "VARCHAR" for side in sides)


def _is_safe_cast(cast: exp.Cast, binder: Binder) -> bool:
    source, target = binder.type_of(Term.of(bare(cast.this))), binder.type_of(Term.of(cast))
    return target == "VARCHAR" or (source != "VARCHAR" and target in ("DATE", "DOUBLE", "BOOLEAN"))


def _touches_time_zone(term: Term, binder: Binder) -> bool:
    for node in term.node.find_all(Ref, exp.Func, exp.AtTimeZone):
        try:
            kind = binder.type_of(Term.of(node)) if not isinstance(node, exp.If) else ""
        except Refusal:  # inside a lambda
            return True
        if "TIME ZONE" in kind or "TZ" in kind or isinstance(node, exp.AtTimeZone) or function_name(node) == "timezone":
            return True
    return False


def _reach(term: Term, binder: Binder) -> Reach:
    return binder.catalog.reach(tokenize(binder.show(term.sql)), into_views=False)


def _current(name: str, catalog: Catalog) -> str:
    return catalog.functions.macros.get(name[:-2], "") if name.endswith("()") else catalog.settings[name]
