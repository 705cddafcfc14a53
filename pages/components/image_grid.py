"""The grid of pictures in which a click opens one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fuzzlens.pictures import data_url, is_photograph
from pages.components import custom
from pages.components.pictures import THUMBNAIL_SIDE


class GridTile(NamedTuple):
    """`description` is for a tooltip and a screen reader. A `verdict` of doubtful colours the tile."""

    id: int
    image: np.ndarray
    caption: str
    description: str
    verdict: str = ""


def image_grid(
    tiles: Iterable[GridTile], shape: tuple[int, ...], *, key: str, tile_width: int, arriving: bool = False
) -> int | None:
    """Tiles of at least `tile_width` pixels, and the id of one that was clicked.

    While more are `arriving`, the grid holds still under the pointer.
    """
    plain = [
        {
            "id": tile.id,
            "src": data_url(tile.image, THUMBNAIL_SIDE),
            "caption": tile.caption,
            "alt": tile.description,
            "verdict": tile.verdict,
        }
        for tile in tiles
    ]
    data = {"tiles": plain, "tileWidth": tile_width, "arriving": arriving, "smooth": is_photograph(shape)}
    return custom.mount("grid", data, key=key)
