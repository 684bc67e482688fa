"""Works out how flipping an image changes classes that name a side, such as `left_hand`."""

import re
from collections.abc import Sequence

OPPOSITES = {
    "fliplr": "left:right l:r lh:rh cw:ccw clockwise:counterclockwise clockwise:anticlockwise links:rechts "
    "gauche:droite izquierda:derecha izquierdo:derecho esquerda:direita sinistra:destra 左:右",
    "flipud": "up:down upper:lower top:bottom cw:ccw clockwise:counterclockwise clockwise:anticlockwise 上:下",
}
# As a whole class name, these are letters of the alphabet and not sides.
LETTERS = ("l", "r")
WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]")
# Matches a side that is joined to another word, as in `turnleft`.
JOINED = re.compile(r"(?<=[a-z]{2})(left|right)(?![a-z])|(?<![a-z])(left|right)(?=[a-z]{2})")


def mirrored_labels(classes: Sequence[str], flip: str) -> list[int] | None:
    """Return each class's label after the flip, or None if a class names a side and has no opposite."""
    pairs = [pair.split(":") for pair in OPPOSITES[flip].split()]
    names = [_words(name) for name in classes]
    known = {word for name in names for word in name}
    opposite = {one: other for pair in pairs if known.issuperset(pair) for one, other in (pair, pair[::-1])}
    sides = {word for pair in pairs for word in pair if word not in LETTERS}
    label_of, labels = {name: label for label, name in enumerate(names)}, list[int]()
    for label, (name, text) in enumerate(zip(names, classes, strict=True)):
        mirror = tuple(opposite.get(word, word) for word in name)
        if mirror != name and mirror in label_of and not (len(name) == 1 and name[0] in LETTERS):
            labels.append(label_of[mirror])
        elif sides.intersection(word.lower() for word in WORDS.findall(text)):
            return None
        else:
            labels.append(label)
    return labels


def mirroring_in_words(classes: Sequence[str]) -> str | None:
    if (labels := mirrored_labels(classes, "fliplr")) is None:
        return "A class names a side and has no opposite, so images are not flipped (`fliplr`)."
    swapped = [f"'{classes[label]}' and '{classes[other]}'" for label, other in enumerate(labels) if label < other]
    return f"Where an image is flipped (`fliplr`), these labels are swapped: {'; '.join(swapped)}." if swapped else None


def _words(name: str) -> tuple[str, ...]:
    return tuple(JOINED.sub(r" \g<0> ", " ".join(WORDS.findall(name)).lower()).split())
