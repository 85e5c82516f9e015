"""Training on ratings: the rules, `fit`, its result, and fair comparisons."""
