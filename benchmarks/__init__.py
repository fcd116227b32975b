"""The project's own measurements. Run them from the checkout; they are not part of the package."""
