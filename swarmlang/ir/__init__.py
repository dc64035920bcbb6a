"""The intermediate representation: all that a back end knows of a spec."""
