"""The results of `simulate`, in a terminal and as an HTML page."""
