"""`python -m pan24.tira.image FOLDER [MODEL]`: the Dockerfile's step that puts models into the image."""

import sys
from pathlib import Path

from pan24.commands import bundle
from pan24.recipe import SHIPPED
from pan24.tira.submission import Submission
from spanscore.errors import SpanscoreError
from spanscore.store.catalogue import names

# The image's PAN24_MODEL.
CHOSEN = "chosen"


def install(folder: Path, model: str, others: list[str]) -> None:
    """Bundle `model` into `folder` as the default one and, if it is a shipped one, the `others` beside it."""
    if model in names(SHIPPED):
        for name in dict.fromkeys([model, *others]):
            bundle(name, folder / name)
        (folder / CHOSEN).symlink_to(model)
    else:
        bundle(model, folder / CHOSEN)


def main(folder: str, model: str = "") -> None:
    """TIRA's organisers rebuild an image with no build arguments, so every shipped model goes in, or `tira.json`'s."""
    try:
        install(Path(folder), model or Submission.read(Path()).model or "default", names(SHIPPED))
    except SpanscoreError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
