"""Labels that are the names of folders."""

from collections.abc import Sequence

from fuzzlens.data import splits


def labels_of(images: Sequence[str], outer_folders: int = 0) -> dict[str, str]:
    """Each image's class folder, below its first `outer_folders`. Empty if most images lie outside any."""
    folders_of = {name: name.split("/")[outer_folders:-1] for name in images}
    depth = _class_depth(list(folders_of.values()))
    labels = {name: folders[depth] for name, folders in folders_of.items() if len(folders) > depth}
    return labels if len(labels) >= len(images) / 2 else {}


def files_within(images: Sequence[str], names: Sequence[str]) -> list[str]:
    """Those of `names` that lie inside the class folders of `images`, if there are several classes."""
    paths = [image.split("/")[:-1] for image in images]
    depth = _class_depth(paths)
    folders = {tuple(path[: depth + 1]) for path in paths if len(path) > depth}
    if len(folders) < 2 or splits.in_folders(images):
        return []
    return [name for name in names if tuple(name.split("/")[:-1][: depth + 1]) in folders]


def parting_depth(images: Sequence[str]) -> int:
    """How many outer folders all the images share."""
    return _class_depth([image.split("/")[:-1] for image in images])


def _class_depth(paths: list[list[str]]) -> int:
    """The first depth at which these lists of folders part. If they never do, that of the innermost folder."""
    deepest = max(len(folders) for folders in paths)
    for depth in range(deepest):
        names = {folders[depth] for folders in paths if len(folders) > depth}
        if len(names) > 1:
            return depth
    return max(0, deepest - 1)
