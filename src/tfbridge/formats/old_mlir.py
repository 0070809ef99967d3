"""MLIR as TensorFlow wrote it up to about 2.9, spelled as it is now. Lines keep their numbers."""

import re

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_MOVED_OPS = {
    "br": "cf",
    "call": "func",
    "cond_br": "cf",
    "constant": "arith",
    "func": "func",
    "module": "builtin",
    "return": "func",
}
_OLD = re.compile(
    rf"""(?P<sigil>[!#])tf\.
    | \bopaque<"tf",\ *(?P<proto>"0x\w*+")>
    | (?<![\w.@%^$])(?:std\.|builtin\.(?=func\b))(?P<prefixed>{"|".join(_MOVED_OPS)})\b
    | "(?:std\.|builtin\.)?(?P<generic>{"|".join(_MOVED_OPS)})"(?=\()
    | (?<![\w.@%^$])(?P<bare>constant(?=\ +(?:dense|opaque)<)|(?:cond_)?br(?=\ +[%^]))
    | {_STRING} | //.*""",
    re.VERBOSE,
)


def modernized(text: str) -> str:
    return _OLD.sub(_respell, text)


def _respell(match: re.Match[str]) -> str:
    if match["sigil"]:
        return f"{match['sigil']}tf_type."
    if match["proto"]:
        return f"#tf_type<tensor_proto : {match['proto']}>"
    if name := match["generic"]:
        return f'"{_MOVED_OPS[name]}.{name}"'
    if name := match["prefixed"] or match["bare"]:
        return f"{_MOVED_OPS[name]}.{name}"
    return match[0]
