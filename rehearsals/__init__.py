"""Full rehearsals of the submissions. Run them from the checkout; they are not part of the package."""
