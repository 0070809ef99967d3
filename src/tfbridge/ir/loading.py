"""Importing the modules of a package for what they register."""

import importlib
import pkgutil


def import_submodules(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        load = import_submodules if module.ispkg else importlib.import_module
        load(f"{package}.{module.name}")
