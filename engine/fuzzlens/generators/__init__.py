"""Training FuzzGAN's generators, and exploring and measuring them."""
