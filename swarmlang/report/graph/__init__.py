"""Pictures of a swarm, as DOT, Mermaid and SVG."""
