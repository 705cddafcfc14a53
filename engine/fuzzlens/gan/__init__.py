"""FuzzGAN's generator: its networks, its training stages, its file and its quality."""
