"""Moving down and up a dimension's hierarchies."""

from collections.abc import Sequence
from itertools import pairwise

from rolap.errors import ModelError, suggestion
from rolap.explore.star import Star
from rolap.model import Level, Role
from rolap.quoting import fold

Levels = tuple[Level, ...]


class Fork(ModelError):
    """Hierarchies part here. Take the same step again, to one of the levels in `choices`."""

    def __init__(self, start: str, choices: Sequence[Level]) -> None:
        self.choices = tuple(map(str, choices))
        super().__init__(f"There is more than one way from {start}. Name one: {' or '.join(self.choices)}.")


def down(star: Star, levels: Levels, target: str | None) -> Levels:
    """Add the next finer level of a dimension, or the level named. The coarser ones stay, as the way back."""
    place = _place(star, levels, target)
    if isinstance(place, Level):
        if place in star.with_ancestors(levels):
            raise ModelError(f"The view has {place} already.")
        return _with(levels, place)
    current = _finest(star, levels, place)
    hierarchies = _hierarchies(place)
    if current is None:
        choices = [hierarchy[0] for hierarchy in hierarchies]
    else:
        choices = [step for hierarchy in hierarchies for above, step in pairwise(hierarchy) if above == current]
    if not hierarchies:
        below = (path[0] for role in star.roles if role.parent == place for path in _hierarchies(role))
        example = next(below, None) or next(level for level in reversed(star.levels) if level.role == place)
        raise ModelError(f"{place.name} has no hierarchy. Name a level, such as {example}.")
    if not choices:
        raise ModelError(f"No hierarchy has a level below {current}.")
    return _with(levels, _only(choices, str(current or f"all of {place.name}")))


def up(star: Star, levels: Levels, target: str | None) -> Levels:
    """Take away a dimension's finest level, or all below the level named."""
    place = _place(star, levels, target)
    if isinstance(place, Level):
        finer = [level for level in levels if level != place and place in star.with_ancestors([level])]
        if finer:
            kept = star.with_ancestors([place])
            off_its_way = set(star.with_ancestors(finer)) - set(kept)
            return tuple(level for level in _with(levels, place) if level not in off_its_way)
        current: Level | None = place if place in levels else None
    else:
        current = _finest(star, levels, place)
    if current is None:
        raise ModelError(f"The view is not grouped by {target}.")
    parents = [above for path in _hierarchies(current.role) for above, step in pairwise(path) if step == current]
    if parents and not any(parent in levels for parent in parents):
        levels = _with(levels, _only(parents, str(current)))
    return tuple(level for level in levels if level != current)


def _place(star: Star, levels: Levels, target: str | None) -> Role | Level:
    """The dimension or the level that a step is about: by default, the view's last."""
    if target is None:
        if not levels:
            raise ModelError(f"Name a dimension: {', '.join(role.name for role in star.roles) or 'there is none'}.")
        return levels[-1].role or levels[-1]
    for role in star.roles:
        if fold(role.name) == fold(target):
            return role
    if "." not in target and not any(fold(level.column) == fold(target) for level in star.levels):
        names = [role.name for role in star.roles]
        raise ModelError(f"Cube {star.cube.name!r} has no dimension {target!r}.{suggestion(target, names)}")
    return star.level(target)


def _finest(star: Star, levels: Levels, role: Role) -> Level | None:
    return next((level for level in reversed(star.with_ancestors(levels)) if level.role == role), None)


def _hierarchies(role: Role | None) -> list[list[Level]]:
    return [[Level(role, column) for column in path] for path in role.dimension.hierarchies.values()] if role else []


def _only(choices: Sequence[Level], start: str) -> Level:
    if len(set(choices)) > 1:
        raise Fork(start, list(dict.fromkeys(choices)))
    return choices[0]


def _with(levels: Levels, new: Level) -> Levels:
    """The levels and one more, which stands with the others of its dimension."""
    after = max((at for at, level in enumerate(levels, 1) if level.role == new.role), default=len(levels))
    return levels if new in levels else (*levels[:after], new, *levels[after:])
