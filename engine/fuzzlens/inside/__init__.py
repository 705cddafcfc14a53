"""Seeing inside a network: its feature maps, the neurons that carry a mistake, and where its boundary lies.

`tracing` keeps the maps of one pass, `culprits` finds and proves the neurons, and `exemplars` the patches that excite
one. `scene` and `boundary` turn them into the plain data that the scripts in `assets/web/network` draw, in the
columns that `stages` chooses.
"""
