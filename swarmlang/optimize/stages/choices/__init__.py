"""`choices()`: the search for the best option of each `choose`."""
