"""Which versions of which models are being served, and how that follows the disk.

Its state belongs to the event loop. Only listing folders and loading happen in other threads.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tfbridge.errors import Error, InvalidInput
from tfbridge.formats.protos import Message
from tfbridge.formats.snapshot import stamp_of
from tfbridge.runtime import background
from tfbridge.serving.config import Limits, Loading, ModelConfig
from tfbridge.serving.status import Code, Refusal, Status, log, status_of
from tfbridge.serving.versions import Version
from tfbridge.serving.warm_up import replay_warm_up

_ENDED_VERSIONS_KEPT = 100


class VersionStatus(NamedTuple):
    """A version's `State` in the protocol, and why it failed if it did."""

    state: str
    status: Status = Status()


class _Failure(NamedTuple):
    """A failed attempt to load a folder whose files had this fingerprint."""

    fingerprint: int
    attempts: int
    time: float


@dataclass
class _Served:
    """The versions that go by one name."""

    config: ModelConfig
    available: dict[int, Version] = field(default_factory=dict)
    statuses: dict[int, VersionStatus] = field(default_factory=dict)
    failures: dict[int, _Failure] = field(default_factory=dict)
    complaint: str = ""
    """About its folder, so that it is logged once."""


class Manager:
    """The loader of versions. It unloads one only once another has taken its place."""

    def __init__(self, loading: Loading, limits: Limits) -> None:
        self._loading, self._limits = loading, limits
        self._models: dict[str, _Served] = {}
        self._calls = Counter[Version]()
        self._retired: dict[Version, _Served] = {}
        self._changing = asyncio.Lock()
        self._loader = ThreadPoolExecutor(1, "tfbridge-loading")
        self.is_loading = False

    @property
    def is_ready(self) -> bool:
        return all(each.available for each in self._models.values())

    def __contains__(self, name: str) -> bool:
        return name in self._models

    def find(self, spec: Message) -> Version:
        served = self._served(spec.name)
        number = _chosen(served, spec)
        if number is None and served.available:
            number = max(served.available)
        if number not in served.available:
            which = "no version" if number is None else f"no version {number}"
            raise Refusal(Code.NOT_FOUND, f"the model '{spec.name}' has {which} available")
        return served.available[number]

    @contextlib.contextmanager
    def using(self, spec: Message) -> Iterator[Version]:
        """The version stays loaded meanwhile."""
        self._calls[version := self.find(spec)] += 1
        try:
            yield version
        finally:
            self._calls[version] -= 1
            if not self._calls[version]:
                del self._calls[version]
                if version in self._retired:
                    self._free(version)

    def statuses(self, spec: Message) -> dict[int, VersionStatus]:
        """Newest first."""
        served = self._served(spec.name)
        number = _chosen(served, spec)
        newest_first = sorted(served.statuses.items(), reverse=True)
        if not (found := {n: each for n, each in newest_first if number in (None, n)}):
            raise Refusal(Code.NOT_FOUND, f"the model '{spec.name}' has no such version")
        return found

    def _served(self, name: str) -> _Served:
        if name not in self._models:
            raise Refusal(Code.NOT_FOUND, f"there is no model '{name}'")
        return self._models[name]

    async def start(self, configs: Sequence[ModelConfig]) -> None:
        """Fails if a model has versions and none loads. An empty folder is waited for."""
        for config in configs:
            config.versions()
        self._models = {config.name: _Served(config) for config in configs}
        await self.refresh()
        self._expect_loaded()
        for config in configs:
            self._check_labels(config, {})

    async def reconfigure(self, configs: Sequence[ModelConfig]) -> None:
        """A configuration that is refused changes nothing."""
        async with self._changing:
            if configs == [each.config for each in self._models.values()]:
                return
            for config in configs:
                old = self._models[config.name].config if config.name in self else None
                if old and old.base_path != config.base_path:
                    raise Refusal(
                        Code.FAILED_PRECONDITION,
                        f"the base_path of '{config.name}' cannot change while it is served",
                    )
                self._check_labels(config, old.labels if old else {})
                await asyncio.to_thread(config.versions)
            before, self._models = self._models, {}
            for config in configs:
                served = self._models[config.name] = before.pop(config.name, _Served(config))
                served.config = config
            for served in before.values():
                self._retire(served, list(served.available))
        await self.refresh()
        self._expect_loaded()

    def _check_labels(self, config: ModelConfig, before: Mapping[str, int]) -> None:
        available = self._models[config.name].available if config.name in self else {}
        for label, number in config.labels.items():
            is_fine = number in available or before.get(label) == number
            if not is_fine and not self._loading.allows_unavailable_labels:
                raise Refusal(
                    Code.FAILED_PRECONDITION,
                    f"the label '{label}' names version {number} of '{config.name}', which is not "
                    "available; serve it first, or give "
                    "--allow_version_labels_for_unavailable_models",
                )

    def _expect_loaded(self) -> None:
        for name, served in self._models.items():
            if served.failures and not served.available:
                reason = served.statuses[max(served.failures)].status.message
                raise Error(f"no version of '{name}' could be loaded: {reason}")

    async def refresh(self) -> None:
        """Loads what the policies want of the folders as they are now, and unloads the rest."""
        async with self._changing:
            for served in self._models.values():
                await self._refresh(served)

    async def _refresh(self, served: _Served) -> None:
        config, complaint = served.config, ""
        try:
            found = await asyncio.to_thread(config.versions)
        except Error as error:
            found, complaint = {}, str(error)
        if not found:
            complaint = complaint or f"{config.base_path} holds no version to serve"
            if complaint != served.complaint:
                log.warning("%s", complaint)
        served.complaint = complaint
        wanted: list[int] = []
        for number, path in found.items():
            if len(wanted) == config.policy.latest:
                break
            if number in served.available or await self._try_to_load(served, number, path):
                wanted.append(number)
        if wanted:
            self._retire(served, [each for each in served.available if each not in wanted])
        served.failures = {n: each for n, each in served.failures.items() if n in found}
        ended = [n for n, each in served.statuses.items() if each.state == "END"]
        for number in [n for n in ended if n not in served.failures][:-_ENDED_VERSIONS_KEPT]:
            del served.statuses[number]

    async def _try_to_load(self, served: _Served, number: int, path: Path) -> bool:
        """One that failed is tried again whenever its files change, and a few times besides."""
        fingerprint, attempts = await asyncio.to_thread(_fingerprint, path), 1
        if (last := served.failures.get(number)) and last.fingerprint == fingerprint:
            is_due = time.monotonic() - last.time >= self._loading.retry_seconds
            if not is_due or 0 <= self._loading.retries < last.attempts:
                return False
            attempts += last.attempts
        served.statuses[number], self.is_loading = VersionStatus("LOADING"), True
        loop, config = asyncio.get_running_loop(), served.config
        loaded = await loop.run_in_executor(self._loader, self._load, config, number, path)
        self.is_loading = False
        if isinstance(loaded, Status):
            log.warning("version %d of '%s' did not load: %s", number, config.name, loaded.message)
            served.statuses[number] = VersionStatus("END", loaded)
            served.failures[number] = _Failure(fingerprint, attempts, time.monotonic())
            loop.call_soon(gc.collect)
            return False
        served.failures.pop(number, None)
        served.available[number], served.statuses[number] = loaded, VersionStatus("AVAILABLE")
        log.info("%s is available", loaded)
        return True

    def _load(self, config: ModelConfig, number: int, path: Path) -> Version | Status:
        try:
            version = Version(config, number, path, self._loading)
            for _ in range(self._loading.warm_up_rounds):
                replay_warm_up(version, self._limits)
        except Exception as fault:
            return status_of(fault)
        return version

    def _retire(self, served: _Served, numbers: Sequence[int]) -> None:
        for number in numbers:
            version = served.available.pop(number)
            served.statuses[number] = VersionStatus("UNLOADING")
            self._retired[version] = served
            if version not in self._calls:
                self._free(version)

    def _free(self, version: Version) -> None:
        statuses = self._retired.pop(version).statuses
        if statuses[version.number].state == "UNLOADING":  # It may have been loaded again.
            statuses[version.number] = VersionStatus("END")
        version.close()
        # A model is full of cycles. The last request lets go of it once this returns, and the
        # compiler once the jobs before this one have ended.
        asyncio.get_running_loop().call_soon(background.submit, _collect)
        log.info("%s is unloaded", version)

    def close(self) -> None:
        self._loader.shutdown(wait=False)


def _collect() -> None:
    gc.collect()


def _chosen(served: _Served, spec: Message) -> int | None:
    if spec.HasField("version"):
        return int(spec.version.value)
    if not spec.HasField("version_label"):
        return None
    if spec.version_label not in served.config.labels:
        raise InvalidInput(f"the model '{spec.name}' has no label '{spec.version_label}'")
    return served.config.labels[spec.version_label]


def _fingerprint(path: Path) -> int:
    paths = [Path(folder, name) for folder, _, names in os.walk(path) for name in names]
    return hash(frozenset((each, stamp_of(each)) for each in (path, *paths)))
