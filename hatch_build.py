"""Compiles the microkernels for every instruction set into the wheel, which stays pure Python."""

import importlib.util
import os
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Microkernels(BuildHookInterface):
    def initialize(self, version, build_data):
        if importlib.util.find_spec("llvmlite") is None:  # This platform has no microkernels.
            return
        sys.path.insert(0, str(Path(self.root, "src")))
        from tfbridge.microkernels import prebuilt
        from tfbridge.microkernels.code.compiling import EMITTERS, object_file
        from tfbridge.microkernels.interface import INSTRUCTION_SETS

        # Two environments may be installing from one checkout at once.
        prebuilt.FOLDER.mkdir(exist_ok=True)
        draft, stale = prebuilt.FOLDER / f"{os.getpid()}.partial", set(prebuilt.FOLDER.glob("*.o"))
        for bits, instructions in INSTRUCTION_SETS.items():
            for symbol in EMITTERS:
                draft.write_bytes(object_file(symbol, bits, instructions))
                stale.discard(draft.replace(prebuilt.FOLDER / prebuilt.file_name(symbol, bits)))
        for each in stale:
            each.unlink(missing_ok=True)
        build_data["artifacts"].append(f"**/{prebuilt.FOLDER.name}/*.o")
