"""Importing the modules of a package for what they register."""

import importlib
import importlib.util
import os
from collections.abc import Iterator
from functools import cache


@cache
def submodules(package: str) -> dict[str, str]:
    """The file of each public module in it, at any depth, in the order of their names."""
    spec = importlib.util.find_spec(package)
    assert spec is not None and spec.submodule_search_locations
    return dict(_modules_in(spec.submodule_search_locations[0], package))


def _modules_in(folder: str, package: str) -> Iterator[tuple[str, str]]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda each: each.name)
    for each in (each for each in entries if not each.name.startswith(("_", "."))):
        if each.is_dir():
            yield from _modules_in(each.path, f"{package}.{each.name}")
        elif each.name.endswith(".py"):
            yield f"{package}.{each.name.removesuffix('.py')}", each.path


def import_submodules(package: str) -> None:
    for module in submodules(package):
        importlib.import_module(module)


def read_source(path: str) -> bytes:
    """Several times as fast as `Path.read_bytes`, which shows over a thousand small files."""
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, os.fstat(file).st_size)
    finally:
        os.close(file)
