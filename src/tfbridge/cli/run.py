"""`tfbridge run`: a model's outputs for inputs from files, in one call or in batches."""

import argparse
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from tfbridge.cli import input_options, model_options
from tfbridge.cli.array_files import StoredArray, storable, write_arrays
from tfbridge.cli.bulk import writers
from tfbridge.cli.bulk.rows import Rows
from tfbridge.cli.bulk.scoring import Job, plan
from tfbridge.cli.input_files import KINDS_OF_FILE
from tfbridge.cli.summaries import Summary
from tfbridge.cli.terminal import STANDARD_STREAM, say, showing_progress, write_output
from tfbridge.errors import InvalidInput, printable
from tfbridge.ir import Array
from tfbridge.serving.json_tensors import response

_FILES = ".npz, .npy, .json or .jsonl file"
# One call on fewer rows than this is not worth a note.
_MANY_ROWS = 1024


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    suffix = _output_suffix(options.o, options.json)
    path = None if str(options.o) == STANDARD_STREAM else options.o
    if options.batch_size is not None and options.batch_size < 1:
        raise InvalidInput(f"--batch-size must be at least 1, not {options.batch_size}")
    with showing_progress():
        work = plan(model_options.load_model(options), options)
        if suffix == ".npy" and (count := len(work.function.outputs)) != 1:
            raise InvalidInput(f"a .npy file holds one array, not {count}; write a .npz file")
        if not isinstance(work, Job):
            outputs, by_row = work.function.flat(**work.values), work.is_by_row
        obstacle = work.obstacle() if isinstance(work, Job) else ""
    if isinstance(work, Job):
        if not obstacle:
            # Compiling midway would add XLA's memory, and change the rounding at a random row.
            work.function.function.promotes = options.tier == "auto"
            _write_batches(work, path, suffix)
            return 0
        if len(work.table.peek(_MANY_ROWS) or ()) == _MANY_ROWS:
            say(f"note: all rows go in one call, as {obstacle}; --batch-size overrides that")
        with showing_progress():
            outputs, by_row = work.whole(), work.is_by_row
    _write(outputs, path, suffix, by_row)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = model_options.model_parser("run")
    model_options.add_function_options(parser)
    model_options.add_device_options(parser)
    rows = "JSON Lines, a quoted glob or NAME@SHARDS give rows"
    input_options.add_input_option(parser, f"{KINDS_OF_FILE}. {rows}")
    add = parser.add_argument
    add("-o", type=Path, metavar="FILE", help=f"write the outputs to a {_FILES}")
    add("--json", action="store_true", help="write JSON, as TensorFlow Serving answers")
    add(
        "--batch-size",
        type=int,
        metavar="N",
        help="call the model on N rows at a time (default: only if that cannot change an answer)",
    )
    return parser


def _output_suffix(path: Path | None, wants_json: bool) -> str | None:
    """Of the format to write; None for a summary. A name with no suffix gets an archive."""
    if path is None or str(path) == STANDARD_STREAM:
        return ".json" if wants_json or path else None
    suffix = path.suffix.lower() or (".json" if wants_json else ".npz")
    if wants_json and suffix != ".json":
        raise InvalidInput(f"--json writes a .json file, not {path}")
    if suffix not in (".npz", ".npy", ".json", ".jsonl"):
        raise InvalidInput(f"-o writes a {_FILES}, not {path}")
    return suffix


def _write(
    outputs: Mapping[str, Array], path: Path | None, suffix: str | None, by_row: bool
) -> None:
    if suffix == ".json":
        write_output(str(path or STANDARD_STREAM), response(outputs, by_row))
    elif path is None:
        _summarize([outputs], list(outputs))
    elif suffix == ".jsonl":
        writers.write_lines(path, [outputs])
    else:
        arrays = {name: StoredArray.of(storable(name, array)) for name, array in outputs.items()}
        write_arrays(path, arrays, is_archive=suffix == ".npz")


def _write_batches(job: Job, path: Path | None, suffix: str | None) -> None:
    names = list(job.function.outputs)
    with closing(_with_progress_bar(job)) as batches:
        if suffix == ".json":
            writers.write_json(path, batches, names, job.is_by_row)
        elif path is None:
            _summarize((outputs for _, outputs in batches), names)
        elif suffix == ".jsonl":
            writers.write_lines(path, (outputs for _, outputs in batches))
        else:
            writers.write_numpy(path, batches, is_archive=suffix == ".npz")


def _with_progress_bar(job: Job) -> Generator[tuple[Rows, dict[str, Array]], None, None]:
    """It shows only on a terminal."""
    from tqdm import tqdm

    with tqdm(total=job.table.length, unit=" rows", disable=None, leave=False) as bar:
        for rows, outputs in job.batches():
            yield rows, outputs
            bar.update(len(rows))


def _summarize(batches: Iterable[Mapping[str, Array]], names: Sequence[str]) -> None:
    summaries = {name: Summary(name) for name in names}
    for outputs in batches:
        for name, array in outputs.items():
            summaries[name].add(array)
    for summary in summaries.values():
        print(printable(str(summary)))
