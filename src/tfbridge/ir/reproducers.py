"""MLIR's reproducers: a module, with the pipeline to run on it, in one file."""

import re

from tfbridge.errors import Error
from tfbridge.ir.core import Operation
from tfbridge.ir.text.printer import to_text
from tfbridge.ir.text.scanner import Scanner
from tfbridge.ir.text.spelling import spell_string

_PIPELINE = re.compile(r"^\s*mlir_reproducer:\s*\{\s*pipeline:", re.MULTILINE)


def reproducer(module: Operation, pipeline: str) -> str:
    """It has the locations, since the messages of run-time checks quote them."""
    resources = f"""{{-#
  external_resources: {{
    mlir_reproducer: {{
      pipeline: {spell_string(f"builtin.module({pipeline})")}
    }}
  }}
#-}}
"""
    return f"{to_text(module, debug_info=True)}\n{resources}"


def reproducer_pipeline(text: str, filename: str) -> str:
    if (found := _PIPELINE.search(text)) is None:
        raise Error(f"{filename} is no reproducer, as it holds no pipeline")
    scanner = Scanner(text, filename)
    scanner.seek(found.end())
    return scanner.string()
