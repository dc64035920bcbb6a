"""What the IR means: the rules that the compiler and every back end must agree on."""
