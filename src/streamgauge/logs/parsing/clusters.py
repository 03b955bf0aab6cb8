"""Which template a new shape belongs to, and which of its words are worth keeping in sight."""

from bisect import insort
from collections import defaultdict
from operator import eq
from typing import NamedTuple

from streamgauge._arrays import Ints
from streamgauge.logs.parsing import similarity
from streamgauge.logs.parsing.names import Form
from streamgauge.logs.parsing.similarity import ANY
from streamgauge.logs.parsing.variants import FEW_VALUES

_RIVALS = 100  # The newest templates of a family or length, which a new shape is compared with.
_CROWD = 40  # So many templates that differ in the same places are one, with names there.
_CROWD_OF_ONE_OFFS = 10  # Fewer will do if each was seen once, and most of their words agree.

# The words seen in one place, each with whether it came after the place had settled.
# None stands for more than a few: the place holds names.
Seen = dict[str, bool] | None


class Crowd(NamedTuple):
    members: list[int]  # Oldest first.
    places: list[int]  # Where they differ.


class Clusters:
    """The mined templates as lists of words, by id."""

    def __init__(self, share: float) -> None:
        self.share = share  # Of the words, that must agree.
        self.words: dict[int, list[str]] = {}
        self.varying: dict[int, dict[int, Seen]] = {}  # By template, then by place.
        self._families: dict[tuple[int, str], list[int]] = defaultdict(list)
        self._by_length: dict[int, list[int]] = defaultdict(list)
        self._with_names: dict[int, list[int]] = defaultdict(list)  # Also by length.

    def add(self, template: int, words: list[str], varying: dict[int, Seen]) -> None:
        self.words[template], self.varying[template] = words, varying
        insort(self._families[similarity.family(words)], template)
        insort(self._by_length[len(words)], template)
        if None in varying.values():
            insort(self._with_names[len(words)], template)

    def remove(self, template: int) -> None:
        words, varying = self.words.pop(template), self.varying.pop(template)
        self._families[similarity.family(words)].remove(template)
        self._by_length[len(words)].remove(template)
        if None in varying.values():
            self._with_names[len(words)].remove(template)

    def with_other_names(self, words: list[str]) -> int | None:
        """A template that differs from these words only where it holds names."""
        for template in self._with_names[len(words)][-_RIVALS:]:
            varying = self.varying[template]
            for place, (old, new) in enumerate(zip(self.words[template], words, strict=True)):
                if place not in varying:
                    if old != new:
                        break
                elif (seen := varying[place]) is None:
                    if not similarity.is_value_for(old, new):
                        break
                elif seen.get(new, True):
                    break
            else:
                return template
        return None

    def form(self, template: int, words: list[str]) -> Form:
        """These words, which fit the template, with any name in the places that hold names."""
        places = sorted(place for place, seen in self.varying[template].items() if seen is None)
        names = {place: self.words[template][place].removesuffix(ANY) for place in places}
        return [names.get(place, word) for place, word in enumerate(words)], places, template

    def closest(self, words: list[str]) -> int | None:
        """The most similar template, if it is similar enough."""
        if self.share == 1:
            return None
        fewest = similarity.fewest_equal(words, self.share)
        scores = {
            template: similarity.similarity(rival, words)
            for template in self._families.get(similarity.family(words), [])[-_RIVALS:]
            if sum(map(eq, rival := self.words[template], words)) >= fewest
        }
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best is not None and scores[best] >= self.share else None

    def join(self, template: int, words: list[str], settled: float) -> dict[int, str]:
        """Make the template cover `words`, and return those that are news, by place.

        A place has settled if it has held at most `settled` different words.
        """
        old, varying, news = self.words[template], dict(self.varying[template]), {}
        for place, word in enumerate(words):
            if place not in varying and word == old[place]:
                continue
            if (seen := varying.setdefault(place, {old[place]: False})) is None:
                continue
            if word not in seen and len(seen) == FEW_VALUES:
                varying[place] = None
            elif seen.setdefault(word, len(seen) <= settled):
                news[place] = word
        self.remove(template)
        self.add(template, similarity.merged(old, words), varying)
        return news

    def crowd(self, words: list[str], lines: Ints) -> Crowd | None:
        """Templates that, with these words, show some places to hold endless names.

        `lines` is how often each template has been seen.
        """
        if self.share == 1:
            return None
        alike = defaultdict(list)
        for template in self._by_length[len(words)][-_RIVALS:]:
            alike[tuple(map(eq, self.words[template], words))].append(template)
        for agrees, members in alike.items():
            if len(members) + 1 < _CROWD_OF_ONE_OFFS:
                continue
            places = [place for place, same in enumerate(agrees) if not same]
            agreed = sum(
                similarity.is_word(w) for w, same in zip(words, agrees, strict=True) if same
            )
            if not (agreed and 0 < len(places) <= agreed + 1 and _are_names(words, places)):
                continue
            members = [t for t in members if _are_names(self.words[t], places)]
            one_offs = sum(lines[t] == 1 for t in members) if agreed > len(places) else 0
            enough = len(members) + 1 >= _CROWD or one_offs + 1 >= _CROWD_OF_ONE_OFFS
            if enough and all(
                2 * len({self.words[t][place] for t in members}) >= _CROWD_OF_ONE_OFFS
                for place in places
            ):
                return Crowd(members, places)
        return None

    def gather(self, crowd: Crowd, words: list[str]) -> None:
        """Make the first of the crowd stand for all of it, and for `words`."""
        for member in crowd.members:
            words = similarity.merged(self.words[member], words)
            self.remove(member)
        self.add(crowd.members[0], words, dict.fromkeys(crowd.places))


def _are_names(words: list[str], places: list[int]) -> bool:
    return all(similarity.is_value_for(ANY, words[place]) for place in places)
