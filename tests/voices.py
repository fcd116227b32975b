"""Made-up authors, whom their taste in words tells apart."""

import random

import numpy as np

WORDS = (
    "the of and to in that it was for on are as with they at be this have from or one had by but not what all were we "
    "when your can said there use each which she how their will other about out many then them these some her would "
    "make like him into time has look two more write see number way could people than first water been call who now"
)


def text_by(author, work, paragraphs=8):
    """Each author has a taste in words of their own."""
    tastes = np.random.default_rng(author).dirichlet([0.4] * len(WORDS.split()))
    generator = random.Random(f"{author} {work}")

    def sentence():
        return " ".join(generator.choices(WORDS.split(), tastes, k=generator.randint(8, 16))).capitalize() + "."

    return [" ".join(sentence() for _ in range(4)) for _ in range(paragraphs)]
