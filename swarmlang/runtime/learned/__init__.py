"""Uses what was learned from the rows' texts: classifiers, and pools of demonstrations."""
