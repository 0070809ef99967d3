"""What a server is told to do, and the configuration files that say it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.formats.protos import Message
from tfbridge.ir import CompileError
from tfbridge.serving import messages

MIB = 1 << 20
DEFAULT_METRICS_PATH = "/monitoring/prometheus/metrics"


@dataclass(frozen=True)
class Limits:
    """What requests may cost."""

    request_bytes: int = 64 * MIB
    tensor_bytes: int = 256 * MIB
    """Of one request's tensors, once repeated values have been spelled out."""
    queued_requests: int = 1024
    queued_bytes: int = 1024 * MIB
    rest_seconds: float = 30
    grpc_seconds: float = 300
    shutdown_seconds: float = 30


@dataclass(frozen=True)
class Batching:
    """How requests are merged."""

    max_rows: int = 1000
    timeout_seconds: float = 0
    max_batches: int = 1024
    """Waiting, for each signature of each version."""
    threads: int | None = None
    allowed_sizes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Loading:
    """How versions are loaded, and how often their folders are looked at."""

    poll_seconds: float = 1
    retries: int = 5
    retry_seconds: float = 60
    tags: str | None = None
    warm_up_rounds: int = 1
    checks_method_names: bool = False
    allows_unavailable_labels: bool = False
    device: str = "cpu"
    tier: str | None = None
    threads: int | None = None
    allow_paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class Policy:
    """Which versions to serve: the `latest` few that load, or with None all. `only` narrows it."""

    latest: int | None = 1
    only: frozenset[int] | None = None


@dataclass(frozen=True)
class ModelConfig:
    """A name, and the numbered versions that are served under it."""

    name: str
    base_path: Path
    policy: Policy = Policy()
    labels: Mapping[str, int] = field(default_factory=dict)
    is_versioned: bool = True
    """If not, `base_path` is itself the only version, number 1."""

    def __post_init__(self) -> None:
        if not self.name:
            raise InvalidInput(f"the model in {self.base_path} needs a name")
        if re.match(r"\w+:/", str(self.base_path)):
            raise Unsupported(f"the model '{self.name}' has a URL for a path; copy or mount it")

    def versions(self) -> dict[int, Path]:
        """Those on disk now that the policy allows, newest first."""
        found = numbered_folders(self.base_path) if self.is_versioned else {1: self.base_path}
        only = self.policy.only
        return {n: found[n] for n in sorted(found, reverse=True) if only is None or n in only}


def numbered_folders(base: Path) -> dict[int, Path]:
    try:
        numbered = [each for each in sorted(base.iterdir()) if re.fullmatch("[0-9]+", each.name)]
        return {int(p.name): p for p in numbered if int(p.name) < 1 << 63 and p.is_dir()}
    except OSError as error:
        raise InvalidInput(f"cannot list the versions in {base}: {error.strerror}") from None


def read_models(path: Path) -> list[ModelConfig]:
    return models_of(messages.read_text("ModelServerConfig", path))


def models_of(config: Message) -> list[ModelConfig]:
    if not config.HasField("model_config_list"):
        raise InvalidInput("the model configuration has no model_config_list")
    models: dict[str, ModelConfig] = {}
    for each in config.model_config_list.config:
        if each.model_platform not in ("", "tensorflow"):
            raise Unsupported(f"the model_platform of '{each.name}' must be \"tensorflow\"")
        if each.name in models:
            raise InvalidInput(f"the model configuration lists '{each.name}' twice")
        if not each.base_path or "\0" in each.base_path:
            raise InvalidInput(f"the model '{each.name}' needs a base_path")
        policy = _policy(each.model_version_policy)
        models[each.name] = ModelConfig(
            each.name, Path(each.base_path), policy, dict(each.version_labels)
        )
    return list(models.values())


def _policy(proto: Message) -> Policy:
    if proto.HasField("specific"):
        return Policy(None, frozenset(proto.specific.versions))
    return Policy(None if proto.HasField("all") else proto.latest.num_versions or 1)


def read_batching(path: Path) -> Batching:
    proto, default = messages.read_text("BatchingParameters", path), Batching()
    if proto.pad_variable_length_inputs:
        raise Unsupported(
            f"{path} sets pad_variable_length_inputs, which would let one request change "
            "another's answer; remove it, and only requests of equal shapes are merged"
        )

    def number(name: str, least: int = 1) -> int | None:
        value: int | None = getattr(proto, name).value if proto.HasField(name) else None
        _expect_at_least(least, [] if value is None else [value], f"{name} in {path}")
        return value

    sizes = tuple(sorted(proto.allowed_batch_sizes))
    _expect_at_least(1, sizes, f"allowed_batch_sizes in {path}")
    splits = proto.enable_large_batch_splitting.value
    rows = number("max_execution_batch_size") if splits else None
    return Batching(
        rows or number("max_batch_size") or default.max_rows,
        (number("batch_timeout_micros", least=0) or 0) / 1e6,
        number("max_enqueued_batches") or default.max_batches,
        number("num_batch_threads"),
        sizes,
    )


def _expect_at_least(least: int, values: Iterable[int], what: str) -> None:
    if any(each < least for each in values):
        raise InvalidInput(f"{what} must be at least {least}")


def read_metrics_path(path: Path) -> str | None:
    prometheus = messages.read_text("MonitoringConfig", path).prometheus_config
    return (prometheus.path or DEFAULT_METRICS_PATH) if prometheus.enable else None


def read_tls(path: Path) -> Message:
    try:
        tls = messages.read_text("SSLConfig", path)
    except CompileError:  # Its text may quote the key.
        raise InvalidInput(f"{path} is not an SSLConfig in text format") from None
    if not (tls.server_key and tls.server_cert):
        raise InvalidInput(f"{path} needs a server_key and a server_cert")
    if tls.client_verify and not tls.custom_ca:
        raise InvalidInput(f"{path} sets client_verify, and so needs a custom_ca")
    return tls
