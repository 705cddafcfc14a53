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
_DEFAULT_CRITERIA = ("nc", "kmnc", "nbc", "snac", "tknc")
_RARELY_USED = [hue for name, hue in _CRITERION_COLOURS.items() if name not in _DEFAULT_CRITERIA]


def colour(spelling: str) -> str:
    """The colour of a criterion such as `kmnc:1000`. A user's own criterion gets one by its name."""
    name = spelling.partition(":")[0]
    if name in _CRITERION_COLOURS:
        return _CRITERION_COLOURS[name]
    return _RARELY_USED[zlib.crc32(name.encode()) % len(_RARELY_USED)]
