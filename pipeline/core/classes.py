"""Matching the class names of an outside source to ours."""

import re
from collections.abc import Iterable, Mapping, Sequence

from pipeline.core.detections import HEAD, HELMET, UNSURE

_HELMETS = ("helmet", "helmets", "hardhat", "hardhats", "hat", "safetyhelmet", "安全帽")
_SYNONYMS = {
    **{f"{prefix}{word}": HELMET for prefix in ("", "with", "headwith") for word in _HELMETS},
    **{f"{prefix}{word}": HEAD for prefix in ("no", "non", "without", "headwithout") for word in _HELMETS},
    **dict.fromkeys(("head", "heads", "barehead"), HEAD),
}


class ClassMap:
    """Matches by name, whatever the case or separator. `aliases` win over the built-in synonyms.

    `names` is every name of the source, since the meaning of `person` depends on its company.
    """

    def __init__(
        self, names: Iterable[str], classes: Sequence[str] = (HELMET, HEAD), aliases: Mapping[str, str] | None = None
    ) -> None:
        self._ours = {key: name for key, name in _SYNONYMS.items() if name in classes}
        self._ours |= {_key(name): name for name in (*classes, UNSURE)}
        self._ours |= {_key(alias): name for alias, name in (aliases or {}).items()}
        keys = {_key(name) for name in names}
        if self._person_is_a_bare_head(keys):
            self._ours.setdefault("person", HEAD)
        found = {self._ours.get(key) for key in keys}
        self.covers = tuple(name for name in classes if name in found)
        """Our classes that the source has a name for. It says nothing about the others."""

    def get(self, name: str) -> str | None:
        """Our class (or `unsure`) for a source's name; None if nothing maps it."""
        return self._ours.get(_key(name))

    def _person_is_a_bare_head(self, keys: set[str]) -> bool:
        # So it is in the widespread SHWD set, whose classes are `hat` and `person`. Elsewhere it is a whole body.
        marks_bodies = any(self._ours.get(key) == HEAD or "vest" in key for key in keys)
        return "hat" in keys and not marks_bodies


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
