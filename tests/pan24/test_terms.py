"""The stacker's hashed terms, against scikit-learn's."""

import random
import subprocess
import sys

import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils import murmurhash3_32

from pan24.stacker import terms

import tiny

LETTERS = "abAB_1 \t\xa0.'\0\xe9\u0130\u0301\u4e2d\U0001f600"


def texts(count, longest):
    generator = random.Random(0)
    return ["".join(generator.choices(LETTERS, k=generator.randint(0, longest))) for _ in range(count)]


def test_murmur3_is_scikit_learns():
    some = [*texts(500, 12), "long" * 300]
    assert terms.murmur3(some).tolist() == [murmurhash3_32(term) for term in some]


@pytest.mark.parametrize("some", [texts(600, 60), [""], ["a", "."]], ids=["random", "empty", "no terms"])
@pytest.mark.parametrize(
    ("split", "settings"),
    [(terms.words, {}), (terms.four_grams, {"analyzer": "char", "ngram_range": (4, 4), "lowercase": False})],
)
def test_counts_are_those_that_stored_stackers_were_fitted_on(some, split, settings):
    theirs = HashingVectorizer(n_features=2**17, alternate_sign=False, norm=None, **settings).transform(some)
    ours = terms.term_counts(some, split)
    assert ours.shape == theirs.shape
    for part in ("indptr", "indices", "data"):
        assert getattr(ours, part).tolist() == getattr(theirs, part).tolist()


def test_the_stacker_does_not_import_scikit_learn():
    code = "import sys, pan24.stacker.features; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tiny.ROOT, check=False).returncode == 0
