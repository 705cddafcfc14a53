"""The Models page: all that is known about one model, and the library of models, images and mutators."""
