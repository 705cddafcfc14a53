"""The colours of charts. A criterion has the same one everywhere."""

import zlib

# Colour-blind-safe hues, Okabe and Ito's and then Paul Tol's, the darkest lightened to show on the dark theme.
_CRITERION_COLOURS = {
    "nc": "#009E73",
    "kmnc": "#2F7FD1",
    "nbc": "#D55E00",
    "snac": "#E69F00",
    "tknc": "#CC79A7",
    "tknp": "#56B4E9",
    "lsc": "#AA4499",
    "dsc": "#999933",
    "ssc": "#EE3377",
    "svc": "#33BBBB",
    "vsc": "#A8704A",
    "vvc": "#7A68D8",
    "nlc": "#3F8F3F",
    "novelty": "#CC6677",
}
PALETTE = tuple(_CRITERION_COLOURS.values())
ACCENT = "#6A62F2"
GREY = "#8C93A8"
ACCENT_RGB = (106, 98, 242)
LOSS_RGB = (226, 87, 30)
GAIN_RGB = (0, 134, 201)  # a blue, which differs from the orange of a loss for everyone
# The palette's first four are reversed, so that a third series is orange and not a blue beside the accent.
_SERIES_COLOURS = (ACCENT, GREY, *reversed(PALETTE[:4]), *PALETTE[4:])
_DEFAULT_CRITERIA = ("nc", "kmnc", "nbc", "snac", "tknc")
_RARELY_USED = [hue for name, hue in _CRITERION_COLOURS.items() if name not in _DEFAULT_CRITERIA]


def colour(spelling: str) -> str:
    """The colour of a criterion such as `kmnc:1000`. A user's own criterion gets one by its name."""
    name = spelling.partition(":")[0]
    if name in _CRITERION_COLOURS:
        return _CRITERION_COLOURS[name]
    return _RARELY_USED[zlib.crc32(name.encode()) % len(_RARELY_USED)]


def series_colour(index: int) -> str:
    """The colour of a series that is no criterion: the accent for the first, and grey for what it is compared with."""
    return _SERIES_COLOURS[index % len(_SERIES_COLOURS)]
