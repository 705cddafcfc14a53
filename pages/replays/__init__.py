"""The Replay view: which old findings has a model fixed?"""
