"""When two shapes are the same message. The rules are about English, not about any one system."""

import re
from os.path import commonprefix

ANY = "<*>"
MAX_WORDS = 100  # Of a message. The rest plays no part in its template.

# Values that hold no digit, and so get past the compiled pass.
_VALUE = re.compile(
    r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b(?=,? )"
    r"|\b(?:[a-f]{8,}|[A-F]{8,})\b"  # Hexadecimal.
    r"|(?<![\w.-])(?:(?:[\w-]+\.){2,}[a-z]+|(?:[a-fA-F]{2}:){0,5}[a-fA-F]{2}):<\*>"  # Addresses.
)
# Bad news is never taken for a value: that would hide it in a normal template.
TROUBLE = (
    r"[^\w ]*+(?i:fail(?:s|ed|ure)?|errors?|fatal|panic|denied|refused|timeout|not|cannot|unable"
    r"|invalid|corrupt(?:ed)?|killed|aborted|crashed)[^\w ]*+"
)
_TROUBLE = re.compile(TROUBLE)
# Two different words of these sorts in one place are two events, not two values.
_STATE = re.compile(
    r"\W*(?:[A-Za-z]{3,}(?:ed|ing)"  # Started, Paused.
    r"|[A-Z]{3,}"  # GET, PUT.
    r"|[A-Za-z]+(?:_[A-Za-z]+)+|(?=[A-Za-z]*[a-z][A-Z])[A-Za-z]+"  # Names from source code.
    r"|(?i:up|down|on|off|ok|start|stop|begin|end|open|close|read|write|success|done))\W*"
)
# Thai, Lao, Japanese and Chinese have no spaces, so there each character counts as a word.
_UNSPACED = "[\u0e00-\u0eff\u3001-\u9fff\uff01-\uff9f]"
_CHARACTER = re.compile(f"({_UNSPACED})")
_SPACE_BESIDE_CHARACTER = re.compile(f"(?<={_UNSPACED}) | (?={_UNSPACED})")
_NAME = re.compile(r".*[=:(\[]")
_LETTER = re.compile(r"[^\W\d_]")


def words(shape: str) -> list[str]:
    return split(_VALUE.sub(ANY, shape))


def split(text: str) -> list[str]:
    return (text if text.isascii() else _CHARACTER.sub(r" \1 ", text)).split()[:MAX_WORDS]


def joined(tokens: list[str]) -> str:
    """The way back from `split`."""
    text = " ".join(tokens)
    return text if text.isascii() else _SPACE_BESIDE_CHARACTER.sub("", text)


def is_word(token: str) -> bool:
    return bool(_LETTER.search(token))


def is_value_for(old: str, new: str) -> bool:
    """Whether `new` may stand where a template has `old`, which is `<*>` or like `user=<*>`."""
    name = old.removesuffix(ANY)
    return new.startswith(name) and not _TROUBLE.fullmatch(new, len(name))


def outline(tokens: list[str]) -> str:
    """The text with each run of values as one value, so that lists of any length are alike."""
    return " ".join(t for i, t in enumerate(tokens) if t != ANY or not i or tokens[i - 1] != ANY)


def family(tokens: list[str]) -> tuple[int, str]:
    """What two shapes must share to be compared at all: their length and their first word."""
    return len(tokens), tokens[0] if tokens and ANY not in tokens[0] else ANY


def similarity(template: list[str], tokens: list[str]) -> float:
    """The share of words that agree. A word that stands against a value counts half."""
    agreed = total = 0.0
    for old, new in zip(template, tokens, strict=True):
        if old == new:
            if _LETTER.search(old):
                agreed, total = agreed + 1, total + 1
            continue
        name = _shared_name(old, new)
        if _TROUBLE.fullmatch(old, len(name)) or _TROUBLE.fullmatch(new, len(name)):
            return 0.0
        if _LETTER.search(name):
            agreed, total = agreed + 1, total + 1
        elif _is_state(old) and _is_state(new):
            return 0.0
        else:
            total += (bool(_LETTER.search(old)) + bool(_LETTER.search(new))) / 2
    return agreed / total if total else 1.0


def _is_state(token: str) -> bool:
    """One character of a script with no spaces is one too: it may turn the meaning round."""
    return bool(_STATE.fullmatch(token) or _CHARACTER.match(token))


def fewest_equal(tokens: list[str], share: float) -> float:
    """A template with fewer words equal to these is less similar than `share`, so needs no test."""
    lettered = sum(bool(_LETTER.search(token)) for token in tokens)
    named = sum(bool(_NAME.match(token)) for token in tokens)
    return lettered * share / (2 - share) - named - 1e-9


def merged(template: list[str], tokens: list[str]) -> list[str]:
    """The template, with a value wherever the two differ."""
    pairs = zip(template, tokens, strict=True)
    return [old if old == new else _shared_name(old, new) + ANY for old, new in pairs]


def _shared_name(old: str, new: str) -> str:
    """The `user=` of `user=root` and `user=guest`."""
    name = _NAME.match(commonprefix([old, new]))  # noqa: RUF071
    return name[0] if name else ""
