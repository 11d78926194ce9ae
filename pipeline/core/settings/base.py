"""Reading a YAML file into a strict model, with errors that name the key."""

import io
import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, write_atomically

LARGE_BYTES = 10_000

Slug = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
"""A name that is safe in a path, a URL and an MLflow alias."""


class Settings(BaseModel):
    """A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


class _Loader(yaml.CSafeLoader):
    """Refuses a repeated key, where YAML would silently drop the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"duplicate key {name!r}", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


Model = TypeVar("Model", bound=BaseModel)


def read_settings(path: Path, model: type[Model], memo: Path | None = None) -> Model:
    """Parse and check a YAML file. Errors quote no value, since one might be a password.

    YAML is slow to parse, so a file is parsed once a process, and a large one is kept as JSON in `memo`.
    """
    settings: Model = _checked(_read(path), path, model, memo)
    return settings


@lru_cache(maxsize=8)
def _checked(content: bytes, path: Path, model: type[Model], memo: Path | None) -> Model:
    if memo is None or len(content) < LARGE_BYTES:
        return check_settings(_parse(content, path), model, str(path))
    digest = hash_bytes(content)
    with suppress(OSError, ValueError, KeyError):
        return model.model_validate(json.loads(memo.read_bytes())[digest])
    settings = check_settings(values := _parse(content, path), model, str(path))
    with suppress(OSError, TypeError):  # a full disk, or a value that JSON lacks
        if memo.parent.exists():
            write_atomically(memo, json.dumps({digest: values}).encode(), private=True)
    return settings


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file's keys and values."""
    return _parse(_read(path), path)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _parse(text: bytes, path: Path) -> dict[str, Any]:
    stream = io.BytesIO(text)
    stream.name = str(path)  # for errors, which quote no line of a stream
    try:
        content = yaml.load(stream, _Loader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold lines of `key: value`.")
    return content or {}


def check_settings(content: object, model: type[Model], source: str) -> Model:
    """Validate `content`, blaming `source` for what is wrong."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        causes = (
            ": ".join(filter(None, [".".join(map(str, cause["loc"])), cause["msg"].removeprefix("Value error, ")]))
            for cause in error.errors()
        )
        raise UserError(f"{source}: {'; '.join(causes)}") from None
