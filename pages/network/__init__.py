"""The network view, which Learn, the inspector and Live share."""
