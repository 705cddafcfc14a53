import json
import zipfile

from tests.helpers import fuzz

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def small_campaign(images="mnist:test", labels=None, **values):
    defaults = {
        "classes": WORDS,
        "seeds": 40,
        "inputs": 300,
        "referee": "none",
        "strategy": "random",
        "mutators": ["translate", "rotate:angle=-60..60"],
        "guide": "nc",
        "criteria": [],
    }
    return fuzz("lenet1", images, labels, **(defaults | values))


def rewritten(source, target, edit=None, files=None):
    """A copy of a suite whose manifest `edit` has changed, and with `files` replaced. A file of None is left out."""
    with zipfile.ZipFile(source) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(contents["suite.json"])
    if edit:
        edit(manifest)
    contents |= {"suite.json": json.dumps(manifest), **(files or {})}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            if content is not None:
                archive.writestr(name, content)
    return target
