"""The online template miner."""

import re
from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np

from streamgauge._errors import UsageError
from streamgauge.logs.parsing import patterns, similarity
from streamgauge.logs.parsing.shapes import MASK, MAX_BYTES, shapes
from streamgauge.logs.parsing.similarity import ANY
from streamgauge.logs.parsing.spans import Ids, Spans, decode
from streamgauge.logs.sessions import Vocabulary

MAX_TEMPLATES = 10_000
MAX_SHAPES = 1_000_000  # Remembered. A shape past these is clustered each time that it comes.
SIMILARITY = 0.6  # The share of words that must agree, unless the user says otherwise.
OTHER = "<other>"

_RIVALS = 100  # The newest templates of a family, which a new shape is compared with.


class Scanned(NamedTuple):
    codes: Ids  # By message: a given template or, past those, a place in `shapes`.
    shapes: list[bytes]


class Templates:
    """Gives each message the id of its template. Ids count from 0 and never change.

    A message whose shape is new joins the most similar template if at least a share `similarity`
    of their words agree, and otherwise starts one; at 1, it always does. Once there are `limit`
    templates, what would start one goes to a last template, "<other>".

    Messages are first tried against the `given` templates, where `<*>` stands for any text.

    >>> templates = Templates()
    >>> templates.parse(["job 1 done by ann", "disk sda1 failed", "job 22 done by bob"])
    array([0, 1, 0], dtype=int32)
    >>> templates.texts
    ['job <*> done by <*>', 'disk <*> failed']
    """

    def __init__(
        self,
        given: Iterable[str] = (),
        *,
        similarity: float = SIMILARITY,
        limit: int = MAX_TEMPLATES,
    ) -> None:
        self.given = list(given)
        if not 0 < similarity <= 1:
            raise UsageError(f"similarity must be above 0 and at most 1, not {similarity!r}")
        if not max(len(self.given), 1) <= limit <= 100 * MAX_TEMPLATES:
            raise UsageError(
                f"the limit on templates must be from {max(len(self.given), 1):,} to "
                f"{100 * MAX_TEMPLATES:,}, not {limit!r}"
            )
        self.similarity, self.limit = similarity, limit
        self.vocabulary = Vocabulary(self.given.copy(), self.given.copy())
        self.unlisted = 0  # Messages that fit no given template.
        self.overflow = 0  # Messages that went to "<other>".
        self._known: dict[int, int] = {}  # The digest of a shape or an outline -> id.
        self._families: dict[tuple[int, str], list[int]] = defaultdict(list)
        # The template with the most fixed text wins, whatever the order of the list.
        fixed = [-len(text.replace(ANY, "")) for text in self.given]
        self._order = np.argsort(fixed, kind="stable").astype(np.int32)
        self._program = patterns.program([_steps(self.given[i]) for i in self._order])

    @property
    def texts(self) -> list[str]:
        return self.vocabulary.texts

    def parse(self, messages: Iterable[str] | Spans) -> Ids:
        """The template id of each message."""
        if not isinstance(messages, Spans):
            messages = Spans.of([messages] if isinstance(messages, str) else messages)
        return self.assign(self.scan(messages))

    def scan(self, messages: Spans) -> Scanned:
        """The compiled half of `parse`. It changes nothing, so threads may share it."""
        if not self.given:
            return Scanned(*shapes(messages))
        heads = messages._replace(ends=np.minimum(messages.ends, messages.starts + 16 * MAX_BYTES))
        found, _ = patterns.match(self._program, heads)
        codes, unlisted = self._order[found], np.flatnonzero(found < 0)
        places, distinct = shapes(messages.take(unlisted))
        codes[unlisted] = len(self.given) + places
        return Scanned(codes, distinct)

    def assign(self, scanned: Scanned) -> Ids:
        """The other half: cluster the shapes that are new."""
        given = len(self.given)
        ids = np.array([*range(given), *map(self._id, scanned.shapes)], np.int32)[scanned.codes]
        if given:
            self.unlisted += int((ids >= given).sum())
        if len(self.vocabulary) > self.limit:
            self.overflow += int((ids == self.limit).sum())
        return ids

    def _id(self, shape: bytes) -> int:
        digest = _digest(shape)
        if digest in self._known:
            return self._known[digest]
        tokens = similarity.words(decode(shape).replace(chr(MASK), ANY))
        outline = _digest(b"\n" + similarity.outline(tokens).encode())  # No shape has a line feed.
        found = self._known[outline] if outline in self._known else self._cluster(tokens)
        if len(self._known) < 2 * MAX_SHAPES:
            self._known[digest] = self._known[outline] = found
        return found

    def _cluster(self, tokens: list[str]) -> int:
        family, texts = similarity.family(tokens), self.texts
        fewest = similarity.fewest_equal(tokens, self.similarity)
        scores = {
            i: similarity.similarity(rival, tokens)
            for i in self._families.get(family, [])[-_RIVALS:]
            if sum(map(str.__eq__, rival := texts[i].split(), tokens)) >= fewest
        }
        best = max(scores, key=scores.__getitem__, default=None)
        if best is not None and self.similarity < 1 and scores[best] >= self.similarity:
            texts[best] = " ".join(similarity.merged(texts[best].split(), tokens))
            return best
        if len(texts) < self.limit:
            self._families[family].append(len(texts))
            return self.vocabulary.add(" ".join(tokens))
        return self.vocabulary.add(OTHER) if len(texts) == self.limit else self.limit

    def to_saved(self) -> dict[str, Any]:
        return {
            "given": len(self.given),
            "similarity": self.similarity,
            "limit": self.limit,
            "texts": self.texts,
            "originals": self.vocabulary.originals,
            "digests": np.fromiter(self._known, np.uint64),
            "ids": np.fromiter(self._known.values(), np.int32),
            "unlisted": self.unlisted,
            "overflow": self.overflow,
        }

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        given, texts = state["given"], state["texts"]
        self = cls(texts[:given], similarity=state["similarity"], limit=state["limit"])
        self.vocabulary = Vocabulary(texts, state["originals"])
        self.unlisted, self.overflow = state["unlisted"], state["overflow"]
        self._known = dict(zip(state["digests"].tolist(), state["ids"].tolist(), strict=True))
        for i, text in enumerate(texts[given : self.limit], given):
            self._families[similarity.family(text.split())].append(i)
        return self


def _digest(text: bytes) -> int:
    return int.from_bytes(blake2b(text, digest_size=8).digest())


def _steps(template: str) -> list[patterns.Step]:
    first, *rest = re.split(r"(?:<\*>)+", " ".join(template.split()))
    return [patterns.Step(0, first), *(patterns.Step(patterns.KINDS["text"], t) for t in rest)]
