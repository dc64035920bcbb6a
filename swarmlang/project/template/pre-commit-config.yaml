# The hooks use the `swarm` command that is on the PATH.
repos:
  - repo: local
    hooks:
      - id: swarm-check
        name: swarm check
        entry: swarm check
        language: system
        files: \.swarm$
      - id: swarm-fmt
        name: swarm fmt --check
        entry: swarm fmt --check
        language: system
        files: \.swarm$
