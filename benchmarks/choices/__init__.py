"""`choices()` beside other searches, on tables of what each combination scores and costs."""
