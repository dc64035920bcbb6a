"""The `swarm` command, one file per subcommand."""
