"""How good the links are, through the real encoder and matcher, and how fast the encoder is."""
