"""Changing the cameras of `site.yaml`. Its comments stay, and passwords go to the secrets instead."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import yaml
from filelock import FileLock
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from pipeline.cameras.sources import password_key
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.settings.base import check_settings, read_settings
from pipeline.core.settings.cameras import Camera, Plant, Polygon, split_login
from pipeline.core.settings.site import Site
from pipeline.core.workspace import Workspace


@dataclass(frozen=True)
class Entry:
    """A camera to add, or what to change about one. None leaves a field as it is; an empty one clears it."""

    name: str
    plant: str | None = None
    url: str | None = field(default=None, repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    area: str | None = None
    fleet: str | None = None
    enabled: bool | None = None
    timezone: str | None = None
    """Of its plant."""
    transport: str | None = None
    zone: Polygon | None = None
    masks: Sequence[Polygon] = ()
    """Added to those it has, unless `unmask` removes them first: a new mask must never uncover an old one."""
    unmask: bool = False
    cascade: bool | None = None


def add_cameras(workspace: Workspace, entries: Iterable[Entry], *, update: bool = True) -> dict[str, list[str]]:
    """Add cameras, and with `update` change those whose name is known. One bad entry changes nothing at all.

    Returns the names `added`, `updated` and `unchanged`, and the `new_plants`. A `Workspace` that has already read
    its settings keeps them: make a new one to see the change.
    """
    result: dict[str, list[str]] = {"added": [], "updated": [], "unchanged": []}
    with _editing(workspace) as draft:
        plants = set(draft.plants)
        for entry in entries:
            if entry.name in draft.cameras and not update:
                raise UserError(f"A camera is already named {entry.name!r}. Change it with `helmetloop cameras edit`.")
            result[draft.apply(entry)].append(entry.name)
        return result | {"new_plants": [plant for plant in draft.plants if plant not in plants]}


def edit_camera(workspace: Workspace, entry: Entry) -> None:
    """Change a camera that exists."""
    with _editing(workspace) as draft:
        if entry.name not in draft.cameras:
            raise unknown_camera(entry.name)
        draft.apply(entry)


def unknown_camera(name: str) -> UserError:
    """The error for a mistyped name."""
    return UserError(f"No camera is named {name!r}. See `helmetloop cameras list`.")


class _Draft:
    """`site.yaml` as written, which may hold passwords that were typed into it."""

    def __init__(self, workspace: Workspace, document: CommentedMap) -> None:
        self._document, self._secrets = document, workspace.secrets
        self.passwords: dict[str, str] = {}
        self.plants = {str(name): plant for name, plant in (document.get("plants") or {}).items()}
        self._fleets = [str(fleet) for fleet in document.get("fleets") or Site().fleets]
        self.cameras = {str(camera["name"]): camera for camera in document.get("cameras") or []}
        for name, camera in self.cameras.items():
            typed = camera.pop("password", None)
            self._set_login(name, str(camera["url"]), None, None if typed is None else str(typed))

    def apply(self, entry: Entry) -> str:
        """Returns `added`, `updated` or `unchanged`."""
        before = self._snapshot(entry.name) if entry.name in self.cameras else None
        if before is None:
            self.cameras[entry.name] = CommentedMap(name=_text(entry.name))
            self._section("cameras", CommentedSeq()).append(self.cameras[entry.name])
            self.passwords[password_key(entry.name)] = ""  # that of a deleted namesake must not reach this camera
        camera = self.cameras[entry.name]
        _set(camera, "plant", entry.plant and _spelt_as_in(self.plants, entry.plant))
        self._set_login(entry.name, entry.url, entry.username, entry.password)
        _set(camera, "area", entry.area and _spelt_as_in(self._areas_beside(camera), entry.area))
        _set(camera, "fleet", entry.fleet and _spelt_as_in(self._fleets, entry.fleet))
        _set(camera, "transport", entry.transport and entry.transport.lower())
        _set_corners(camera, "zone", entry.zone)
        if entry.masks or entry.unmask:
            kept = [] if entry.unmask else list(camera.get("masks") or [])
            _set_corners(camera, "masks", kept + [mask for mask in _as_lists(entry.masks) if mask not in kept])
        switches = {"enabled": entry.enabled, "cascade": entry.cascade}
        camera.update({key: value for key, value in switches.items() if value is not None})

        checked = check_settings(dict(camera), Camera, f"Camera {entry.name!r}")
        if checked.fleet not in self._fleets:
            self._fleets.append(checked.fleet)
            self._section("fleets", CommentedSeq(Site().fleets)).append(_text(checked.fleet))
        if checked.plant not in self.plants:
            self.plants[checked.plant] = CommentedMap(Plant().model_dump())
            self._section("plants", CommentedMap())[_text(checked.plant)] = self.plants[checked.plant]
        if entry.timezone:
            check_settings({"timezone": entry.timezone}, Plant, f"Plant {checked.plant!r}")
            _set(self.plants[checked.plant], "timezone", entry.timezone)
        return "added" if before is None else "unchanged" if before == self._snapshot(entry.name) else "updated"

    def _areas_beside(self, camera: CommentedMap) -> set[str]:
        """Two spellings of one area would put one moment into two splits."""
        others = (one for one in self.cameras.values() if one is not camera and one.get("plant") == camera.get("plant"))
        return {str(one.get("area") or one["name"]) for one in others}

    def _set_login(self, name: str, url: str | None, username: str | None, password: str | None) -> None:
        login = split_login(url or "")
        _set(self.cameras[name], "url", url and login.url)
        _set(self.cameras[name], "username", login.username if username is None else username)
        if (password := login.password if password is None else password) is not None:
            self.passwords[password_key(name)] = password

    def _snapshot(self, name: str) -> tuple[dict[str, Any], str]:
        key = password_key(name)
        return dict(self.cameras[name]), self.passwords.get(key, self._secrets.get(key) or "")

    def _section(self, key: str, default: Any) -> Any:
        if self._document.get(key) is None:
            self._document[key] = default
        if not self._document[key]:
            self._document[key].fa.set_block_style()
        return self._document[key]


@contextmanager
def _editing(workspace: Workspace) -> Iterator[_Draft]:
    path, editor = workspace.root / "site.yaml", YAML()
    editor.preserve_quotes, editor.width = True, 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    with FileLock(workspace.state / "site.lock"):
        original, output = path.read_bytes(), io.BytesIO()
        try:
            if (document := editor.load(original)) is None:  # the editor drops comments that have no key to cling to
                document = CommentedMap()
                output.write(original + b"\n" if original else b"")
            draft = _Draft(workspace, document)
        except (YAMLError, AttributeError, KeyError, TypeError):
            read_settings(path, Site)  # its message names the fault and, unlike the editor's, quotes no line
            raise UserError(f"{path} has a key twice in one place. Remove one.") from None
        yield draft
        editor.dump(document, output)
        check_settings(yaml.load(output.getvalue(), yaml.CSafeLoader), Site, str(path))
        workspace.secrets.update(draft.passwords)
        write_atomically(path, output.getvalue())


def _set(mapping: CommentedMap, key: str, value: str | None) -> None:
    if value == "":
        mapping.pop(key, None)
    elif value is not None and (key not in mapping or str(mapping[key]) != value):
        mapping[key] = _text(value)


def _set_corners(mapping: CommentedMap, key: str, corners: Sequence[object] | None) -> None:
    if corners:
        mapping[key] = CommentedSeq(_as_lists(corners))
        mapping[key].fa.set_flow_style()
    elif corners is not None:
        mapping.pop(key, None)


def _as_lists(corners: Sequence[object]) -> list[Any]:
    return list(json.loads(json.dumps(corners)))


def _text(value: str) -> str:
    """The editor writes YAML 1.2 and settings are read as 1.1, where a bare `no` or `12:30` is not text."""
    return DoubleQuotedScalarString(value) if yaml.safe_dump(value).startswith(("'", '"')) else value


def _spelt_as_in(known: Iterable[str], name: str) -> str:
    same = [other for other in known if _folded(other) == _folded(name)]
    return same[0] if len(same) == 1 else name.strip()


def _folded(name: str) -> str:
    return normalize("NFKC", name).strip().casefold()
