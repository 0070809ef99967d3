"""One loaded version of a model."""

from __future__ import annotations

from pathlib import Path

from tfbridge.errors import Error, InvalidInput, Unsupported, first_few
from tfbridge.formats.protos import Message
from tfbridge.formats.signature_defs import write_tensor_infos
from tfbridge.formats.sources import DEFAULT_SIGNATURE
from tfbridge.formats.stored_model import StoredModel
from tfbridge.model import Model, load
from tfbridge.serving import messages
from tfbridge.serving.config import Loading, ModelConfig
from tfbridge.serving.endpoints import Endpoint
from tfbridge.serving.status import log

_NAMES_SHOWN = 20


class Version:
    """A loaded version. Making one finds whatever damage shows without running the model."""

    def __init__(self, config: ModelConfig, number: int, path: Path, loading: Loading) -> None:
        self.name, self.number = config.name, number
        self.checks_method_names = loading.checks_method_names
        if config.is_versioned and not any(path.glob("saved_model.*pb*")):
            raise Error(f"{path} holds no saved_model.pb")
        self.model = model = load(
            path,
            device=loading.device,
            tier=loading.tier,
            threads=loading.threads,
            tags=loading.tags,
            allow_paths=loading.allow_paths,
        )
        _check_files(model)
        self._endpoints: dict[str, Endpoint] = {}
        self._unsupported: dict[str, str] = {}
        stored = {name: each.stored for name, each in model.signatures.items()}
        for name, each in (stored or {DEFAULT_SIGNATURE: model.entry_point().stored}).items():
            try:
                self._endpoints[name] = Endpoint(model, name, each)
            except Unsupported as reason:
                self._unsupported[name] = str(reason)
                log.warning("%s cannot run the signature '%s': %s", self, name, reason)
        if DEFAULT_SIGNATURE in self._unsupported or not self._endpoints:
            self.endpoint(DEFAULT_SIGNATURE if self._endpoints else next(iter(self._unsupported)))
        has_writer = any(each.writes for each in self._endpoints.values())
        for endpoint in self._endpoints.values():
            endpoint.may_wait_for_writer = has_writer
        self.signature_defs = self._describe()

    def __str__(self) -> str:
        return f"version {self.number} of '{self.name}'"

    def endpoint(self, name: str) -> Endpoint:
        name = name or DEFAULT_SIGNATURE
        if name in self._unsupported:
            raise Unsupported(self._unsupported[name])
        if name not in self._endpoints:
            known = first_few(list(self._endpoints), _NAMES_SHOWN)
            raise InvalidInput(f"{self} has no signature '{name}'; it has {known}")
        return self._endpoints[name]

    def fill_spec(self, spec: Message, signature: str = "") -> None:
        spec.name, spec.version.value, spec.signature_name = self.name, self.number, signature

    def _describe(self) -> Message:
        """The stored SignatureDefs, or for a model that has none, those that it would have."""
        described, source = messages.SignatureDefMap(), self.model.source
        if isinstance(source, StoredModel) and source.signatures:
            described.signature_def.MergeFrom(source.meta_graph.signature_def)
            return described
        for name, endpoint in self._endpoints.items():
            write_tensor_infos(described.signature_def[name], endpoint.stored)
        return described

    def close(self) -> None:
        """Lets go of the model, whatever still refers to this object."""
        self._endpoints.clear()
        del self.model


def _check_files(model: Model) -> None:
    """`load` leaves a damaged file to the first call that needs it, which is too late here."""
    source = model.source
    for path in source.assets.values():
        if not source.confinement.is_file(path) and not path.is_dir():
            raise Error(f"the asset {path} is missing")
    for variable in source.variables.values():
        variable.read()
        variable.release()
    model.check_started()
