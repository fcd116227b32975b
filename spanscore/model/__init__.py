"""The network and its inputs. May import `hardware`, `io` and the recipe."""
