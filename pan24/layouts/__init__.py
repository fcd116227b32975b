"""Documents to token sequences, one layout a file. Imports the recipe and the engine, and no stacker."""

from pan24.layouts.base import Layout
from pan24.layouts.pairs import PairLayout
from pan24.layouts.paragraphs import ParagraphLayout
from pan24.layouts.windows import WindowLayout
from pan24.recipe import Recipe
from spanscore.model.tokenizer import Tokenizer


def layout_of(tokenizer: Tokenizer, recipe: Recipe) -> Layout:
    kinds: dict[str, type[Layout]] = {"pairs": PairLayout, "paragraphs": ParagraphLayout, "windows": WindowLayout}
    return kinds[recipe.layout](tokenizer, recipe)
