"""Flattens a cube's joins, and their snowflakes, into roles with distinct names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from rolap.model.keys import fault
from rolap.model.parts import Cube, Dimension, Link, Role
from rolap.quoting import fold

# Snowflakes that part and meet again double the roles at each step.
MAX_ROLES = 200

# The links from a fact table to one dimension.
_Route = tuple[Link, ...]


def flatten(cube: Cube, dimensions: Mapping[str, Dimension]) -> dict[str, Role]:
    """A cube's roles, parents first, each under its full path, such as `product.brand`.

    A role takes its join's name. Where several joins have one name, the cube's own keeps it, or else the one that
    is reached without role-playing: `holiday` through `time`, but `shipped.holiday`. The others take their paths.
    """
    key = ("cubes", cube.name, "joins")
    routes = list(islice(_routes(cube.joins, (), dimensions), MAX_ROLES + 1))
    if len(routes) > MAX_ROLES:
        raise fault(key, f"a cube can have at most {MAX_ROLES} joins, counting those of its snowflakes.")

    namesakes: dict[str, list[_Route]] = defaultdict(list)
    for route in routes:
        namesakes[fold(route[-1].name)].append(route)

    roles: dict[str, Role] = {}
    taken: set[str] = set()
    for route in routes:
        link, path = route[-1], _path(route)
        name = link.name if route == _first_claim(namesakes[fold(link.name)]) else path
        if clash := taken & {fold(name), fold(path)}:
            raise fault(key, f"two joins would both be called {min(clash)!r}. Rename one.")
        taken |= {fold(name), fold(path)}
        parent = roles[_path(route[:-1])] if len(route) > 1 else None
        roles[path] = Role(name, dimensions[link.dimension], link.on, parent)
    return roles


def _routes(links: tuple[Link, ...], above: _Route, dimensions: Mapping[str, Dimension]) -> Iterator[_Route]:
    for link in links:
        yield (*above, link)
        yield from _routes(dimensions[link.dimension].joins, (*above, link), dimensions)


def _path(route: _Route) -> str:
    return ".".join(link.name for link in route)


def _first_claim(rivals: list[_Route]) -> _Route | None:
    """The route that gets the short name, if one stands out."""
    direct = [route for route in rivals if len(route) == 1]
    plain = [route for route in rivals if all(fold(link.name) == fold(link.dimension) for link in route[:-1])]
    best = direct or plain or rivals
    return best[0] if len(best) == 1 else None
