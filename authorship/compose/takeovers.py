"""Documents in which a language model takes over from a person who writes on the same subject."""

from collections.abc import Iterator, Sequence

import numpy as np

from authorship.compose.corpus import Source
from authorship.compose.joins import NEAREST, Stretch, joined, subjects_of

TAKEOVER, MACHINE = "takeover", "machine"
# Some texts stand alone, so that a model learns the change and not the machine. In some, the person comes second.
_ALONE_SHARE, _PERSON_SECOND_SHARE = 0.45, 0.2


def takeovers(
    machines: Sequence[Source], people: Sequence[Source], generator: np.random.Generator
) -> Iterator[tuple[list[Stretch], str, Source]]:
    """For each text of `machines`, in a random order: a document, its kind, and the person's text nearest to it."""
    people = [source for source in people if len(source.paragraphs) > 1]
    machines = [source for source in machines if len(source.paragraphs) > 1]
    if not machines or not people:
        return
    subjects = subjects_of([*machines, *people])
    for place in generator.permutation(len(machines)):
        similarity = (subjects[len(machines) :] @ subjects[place].T).toarray()[:, 0]
        person = people[generator.choice(np.argsort(-similarity, kind="stable")[: NEAREST["hard"]])]
        sides = [Stretch(source, source.paragraphs) for source in (person, machines[place])]
        if generator.random() < _ALONE_SHARE:
            yield sides[1:], MACHINE, person
        else:
            first, second = sides[::-1] if generator.random() < _PERSON_SECOND_SHARE else sides
            yield joined(first, second, generator), TAKEOVER, person
