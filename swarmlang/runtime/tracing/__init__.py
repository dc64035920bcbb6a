"""Records what nodes and model calls did, in a file or as OpenTelemetry spans."""
