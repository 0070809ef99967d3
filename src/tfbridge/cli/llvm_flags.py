"""Flags as LLVM's tools take them: one dash or two, and `-flag=value` or `-flag value`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tfbridge.cli.terminal import STANDARD_STREAM
from tfbridge.errors import InvalidInput


@dataclass(frozen=True)
class Flag:
    """The declaration of a flag: its help, and the name of its value if it takes one."""

    help: str
    value: str = ""
    """What to call its value in the help; a switch has none."""


@dataclass
class CommandLine:
    """A parsed command line in LLVM's style."""

    input: str = STANDARD_STREAM
    values: dict[str, list[str]] = field(default_factory=dict)
    others: list[tuple[str, str]] = field(default_factory=list)
    """The flags that are not in the table, in order, each with what follows its `=`."""

    def on(self, name: str, default: bool = False) -> bool:
        text = self.text(name, str(default))
        if text.lower() not in ("", "true", "1", "false", "0"):
            raise InvalidInput(f"-{name} is a switch, so it takes true or false, not '{text}'")
        return text.lower() not in ("false", "0")

    def text(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    def number(self, name: str) -> int | None:
        if name not in self.values:
            return None
        if not self.text(name).isdecimal():
            raise InvalidInput(f"-{name} takes a whole number, not '{self.text(name)}'")
        return int(self.text(name))


def parse_flags(arguments: Sequence[str], flags: Mapping[str, Flag]) -> CommandLine:
    parsed, inputs = CommandLine(), list[str]()
    words: Iterator[str] = iter(arguments)
    for word in words:
        if word == "--":
            inputs += words
        elif word == STANDARD_STREAM or not word.startswith("-"):
            inputs.append(word)
        else:
            name, equals, value = word.lstrip("-").partition("=")
            name = "help" if name == "h" else name
            if name not in flags:
                parsed.others.append((name, value))
                continue
            if flags[name].value and not equals:
                if (following := next(words, None)) is None:
                    raise InvalidInput(f"-{name} needs a value: -{name}={flags[name].value}")
                value = following
            parsed.values.setdefault(name, []).append(value)
    if len(inputs) > 1:
        raise InvalidInput(f"give one input file, not {len(inputs)}: {', '.join(inputs)}")
    parsed.input = inputs[0] if inputs else STANDARD_STREAM
    return parsed


def describe_flags(flags: Mapping[str, Flag]) -> str:
    return "".join(
        f"  -{name}{'=' * bool(flag.value)}{flag.value}\n      {flag.help}\n"
        for name, flag in flags.items()
    )
