"""The passage detector: compares all the text on either side of a place, so that evidence grows with length.

`terms` counts each paragraph's habits, `comparisons` sums them over two passages and measures how those differ, and
`detector` turns the measures into evidence and p-values. `fitting` trains it. Only fitting imports torch.
"""
