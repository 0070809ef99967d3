"""Changing a protobuf message at random."""

import contextlib

from google.protobuf.descriptor import FieldDescriptor

NUMBERS = [0, 1, 2, 3, 7, 20, 21, 101, -1, -5, 2**31 - 1]
WORDS = [
    "",
    ":",
    "^",
    "x:9",
    "^y",
    "a:b:c",
    "T",
    "f",
    "Const",
    "Merge",
    "NextIteration",
    "_Arg",
    "Variable",
]


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            is_map = field.message_type.GetOptions().map_entry
            members = (
                [value[key] for key in sorted(value)]
                if is_map
                else value
                if hasattr(value, "add")
                else [value]
            )
            for member in members:
                if hasattr(member, "ListFields"):
                    yield from messages_in(member)


def mutate(root, rng):
    """Sets or clears one field somewhere, so that the file still parses."""
    messages = list(messages_in(root))
    message = rng.choice(messages)
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(
        present if present and rng.random() < 0.7 else list(message.DESCRIPTOR.fields)
    )
    names = [m.name for m in messages if hasattr(m, "name")] + [
        m.op for m in messages if hasattr(m, "input")
    ]
    word = rng.choice(rng.choice([WORDS, names or WORDS]))
    value = {FieldDescriptor.TYPE_STRING: word, FieldDescriptor.TYPE_BYTES: word.encode()}.get(
        field.type, rng.choice(NUMBERS)
    )
    current = getattr(message, field.name)
    with contextlib.suppress(TypeError, ValueError):
        if hasattr(current, "keys") and current and rng.random() < 0.8:
            del current[rng.choice(sorted(current))]
        elif field.message_type or rng.random() < 0.2:
            message.ClearField(field.name)
        elif hasattr(current, "append"):
            current[rng.randint(0, len(current)) :] = [value]
        else:
            setattr(message, field.name, value)
