"""The results of `run`, `eval` and `optimize`, in a terminal and as HTML pages."""
