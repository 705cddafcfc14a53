"""What an audit shows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fuzzlens import library
from fuzzlens.audits import sentences
from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.records import PatchTest, PatchVerdict, Tally, WeakGroup
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.store import AuditStore
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.progress import how_far
from fuzzlens.stats.intervals import with_interval
from fuzzlens.text import plural
from fuzzlens.views.view import Answer, Block, Example, Gallery, HeatMap, Picture, Table, TableCell, Text, View

_IN_A_STRIP = 6
_IN_A_REPORT = 12
_MOST_MATRIX_CLASSES = 20
_LISTED_CONFUSIONS = 15
_VERDICT_TITLES = {
    PatchVerdict.SHORTCUT: "Shortcut",
    PatchVerdict.IGNORED: "A mark that is ignored",
    PatchVerdict.CONTENT: "Not accused",
    PatchVerdict.HARMLESS: "Not accused",
}


def audit_view(store: AuditStore) -> View:
    settings = store.settings
    title = f"Audit of {library.model_title(settings.model, settings.weights)} on {library.title(settings.data)}"
    results = AuditResults.read(store)
    if results is None:
        return View(title, how_far(store), warnings=store.setup_warnings())
    blocks: list[Block] = []
    for test in results.shortcuts:
        blocks += filter(None, [proof_table(results, test), harm_table(results, test)])
    if results.causes.leaks or results.causes.suspects:
        blocks += filter(None, [trust_table(results)])
    if left_out := sentences.left_out(results):
        blocks.append(Text(left_out, title="Left out"))
    return View(
        title,
        how_far(store),
        sentences=sentences.opening(results, is_finished=control.status(store).state == RunState.FINISHED),
        warnings=store.setup_warnings(),
        blocks=blocks,
        pictures=lambda: [block for test in results.shortcuts for block in patch_pictures(results, test)],
        details=partial(audit_details, results),
    )


def audit_details(results: AuditResults) -> list[Block]:
    causes = results.causes
    blocks: list[Block] = []
    if results.mistakes:
        surest = results.rows_of()[:_IN_A_REPORT]
        caption = f"{len(surest)} of {plural(results.mistakes, 'mistake')}."
        blocks += [confusion_matrix(results), tiles(results, surest, title="The surest mistakes", caption=caption)]
    if suspects := results.open_suspects():
        caption = f"{min(len(suspects), _IN_A_REPORT)} of {len(suspects):,}. Only a person can settle them."
        rows = [suspect.row for suspect in suspects[:_IN_A_REPORT]]
        blocks.append(tiles(results, rows, title="The labels that are most in doubt", caption=caption))
    if causes.leaks:
        blocks.append(leak_pairs(results, slice(_IN_A_REPORT)))
    blocks += [group_strip(results, group) for group in causes.groups or ()]
    if causes.reliance:
        blocks += [reliance_table(results), reliance_pictures(results)]
    return blocks


# Mistakes


def _answer(results: AuditResults, answer: int, label: int) -> Answer:
    return Answer(results.name(answer), is_wrong=bool(answer != label))


def _picture(results: AuditResults, row: int, image: np.ndarray) -> Picture:
    label, answer = results.class_of(row), results.answer_for(row)
    text = results.name(label) if label == answer else f"{results.name(label)} → {results.name(answer)}"
    return Picture(image, answers=[Answer(text, is_wrong=label != answer)], pick=str(row))


def tiles(results: AuditResults, rows: Sequence[int], *, title: str, caption: str) -> Gallery:
    pictures = map(partial(_picture, results), rows, results.store.images(rows))
    examples = [Example([picture], text=results.title(row)) for row, picture in zip(rows, pictures, strict=True)]
    return Gallery(examples, title=title, caption=caption)


def confusion_matrix(results: AuditResults) -> Table:
    """A cell's pick is its class and its answer, as in `3:5`. With many classes, it is a list of the commonest."""
    confusions = results.confusions
    wrong = [(pair, count) for pair, count in confusions.most_common() if pair[0] != pair[1]]
    labels = sorted({label for label, _ in confusions})
    answers = sorted({number for pair in confusions for number in pair})

    def cell(label: int, answer: int) -> TableCell:
        count = confusions[label, answer]
        if count == 0:
            return TableCell("")
        description = f"{results.name(label)} read as {results.name(answer)}: {count:,}"
        heat = 0 if label == answer else -count / wrong[0][1]
        return TableCell(f"{count:,}", heat, description=description, pick=f"{label}:{answer}")

    if len(answers) > _MOST_MATRIX_CLASSES:
        rows: list[list[str | TableCell]] = [
            [*map(results.name, pair), cell(*pair)] for pair, _ in wrong[:_LISTED_CONFUSIONS]
        ]
        return Table(("Label", "Read as", "Images"), rows, text_columns=2, title="The commonest mistakes")
    return HeatMap(
        ("", *map(results.name, answers)),
        [(results.name(label), *(cell(label, answer) for answer in answers)) for label in labels],
        has_upright_titles=bool(results.setup.class_names),
        title="Which class is read as which",
        caption="A row for each label, and a column for each answer.",
    )


# Patches


def _outlined(results: AuditResults, image: np.ndarray, box: PixelBox) -> np.ndarray:
    """A stored image may be smaller than the one in which the box was found."""
    scale = image.shape[0] / results.setup.image_shape[0]
    return PixelBox(*(round(scale * value) for value in box)).outlined(image)


def patch_card(results: AuditResults, test: PatchTest) -> Example:
    (donor,) = results.store.pictures(f"pictures of {test.key}")["donor"]
    whose = ", your box" if test in results.suspicions else ""
    title = f"{results.name(test.label)}{whose}: {_VERDICT_TITLES[test.verdict].lower()}"
    picture = Picture(_outlined(results, donor, test.box))
    return Example([picture], title, sentences.patch_sentence(results, test), pick=test.key)


def patch_pictures(results: AuditResults, test: PatchTest) -> list[Gallery]:
    """Where the patch occurs, and the first images of each test, before and after."""
    pictures = results.store.pictures(f"pictures of {test.key}")
    name = results.name(test.label)
    whence = "A training image" if test.is_from_training else results.title(test.row)
    places = [Picture(_outlined(results, pictures["donor"][0], test.box), answers=[Answer(whence)])]
    caption = ""
    if occurrence := test.occurrence:
        corners = dict(zip(occurrence.rows, occurrence.corners, strict=True))
        # Those of other classes come last, and show what the mark does to them.
        own = [row for row in corners if results.class_of(row) == test.label and row != test.row]
        others = [row for row in corners if results.class_of(row) != test.label][:2]
        rows = own[: _IN_A_STRIP - 1 - len(others)] + others
        for row, image in zip(rows, results.store.images(rows), strict=True):
            places.append(_picture(results, row, _outlined(results, image, test.box.at(*corners[row]))))
        caption = f"It is on {occurrence.in_class} images of {name}, and on {occurrence.in_others} others."
        if occurrence.in_training.images:
            caption += f" It is on {occurrence.in_training} training images of {name} that were looked at."
    galleries = [Gallery([Example(places)], "strip", title=f"The patch for {name}", caption=caption)]
    for change, title in (("pasted", "Pasted into other images"), ("erased", "Painted out")):
        if f"{change} before" in pictures:
            before, after = pictures[f"{change} answers"].tolist()
            strips = [
                [
                    Picture(image, answers=[_answer(results, *pair)])
                    for image, *pair in zip(images, now, before, strict=True)
                ]
                for images, now in ((pictures[f"{change} before"], before), (pictures[f"{change} after"], after))
            ]
            caption = "Above as they are, and below with the change. These are the first that were tried."
            galleries.append(Gallery(list(map(Example, strips)), "strip", title=title, caption=caption))
    return galleries


def _figure(tally: Tally) -> str:
    return f"{tally} ({tally.share.value:.0%})" if tally.images else "–"


def proof_table(results: AuditResults, test: PatchTest) -> Table:
    name = results.name(test.label)
    rows = [(f"Others that become {name} when it is pasted in", _figure(test.turned), _figure(test.control_turned))]
    occurrence = test.occurrence
    if occurrence and occurrence.lost.images:
        lost = f"Images that stop being {name} when it is painted out"
        rows.append((lost, _figure(occurrence.lost), _figure(occurrence.control_lost)))
    caption = "On images that took no part in the search. The control is another part of the image, of the same size."
    return Table(("", "The patch", "A control"), rows, title=f"The test of the patch for {name}", caption=caption)


def harm_table(results: AuditResults, test: PatchTest) -> Table | None:
    """The accuracy on the unchanged images that have the mark, and on those that do not."""
    occurrence = test.occurrence
    if occurrence is None or not results.setup.is_labelled:
        return None
    rows = [
        (results.name(test.label), _figure(occurrence.class_with), _figure(occurrence.class_without)),
        ("The other classes", _figure(occurrence.others_with), _figure(occurrence.others_without)),
    ]
    return Table(("Read rightly", "With the mark", "Without it"), rows, title="What it does to your images")


def reliance_table(results: AuditResults) -> HeatMap:
    reliance = results.causes.reliance
    assert reliance
    changes = list(reliance[0].kept)

    def cell(kept: Tally, given: Tally) -> TableCell:
        lead = max(0.0, kept.share.value - given.share.value)
        description = f"{kept} keep their class, and {given} images of other classes get it"
        return TableCell(f"{kept.share.value:.0%} ({given.share.value:.0%})", lead, description=description)

    rows: list[list[str | TableCell]] = [
        [results.name(one.label), *(cell(one.kept[change], one.given_to_others[change]) for change in changes)]
        for one in reliance
    ]
    caption = (
        "The share of a class's rightly read images that keep their class, and in brackets the share of other images "
        "that get it. A model gives some class to anything, so only a lead over the bracket means something."
    )
    return HeatMap(("", *changes), rows, is_amount=True, title="What is enough for each class", caption=caption)


def reliance_pictures(results: AuditResults) -> Gallery:
    assert results.causes.reliance
    pictures = results.store.pictures("reliance")
    labels = pictures["Unchanged answers"].tolist()
    strips = []
    for change in ("Unchanged", *results.causes.reliance[0].kept):
        shown = zip(pictures[change], pictures[f"{change} answers"].tolist(), labels, strict=True)
        strips.append(Example([Picture(image, change, [_answer(results, *pair)]) for image, *pair in shown]))
    return Gallery(strips, "strip")


# Whether the figure can be trusted


def trust_table(results: AuditResults) -> Table | None:
    accuracy = results.accuracy
    if accuracy is None:
        return None
    rows = [("As the images are labelled", f"{accuracy.images:,}", with_interval(accuracy.overall))]
    suggested = {suspect.row: suspect.suggested for suspect in results.open_suspects()}
    steps = [
        (results.causes.leaks, "Without the near-copies of training images", {}),
        (results.corrections, f"With the {plural(len(results.corrections), 'label')} that you corrected", {}),
        (suggested, f"If all {plural(len(suggested), 'unsettled suspect')} took the suggested class", suggested),
    ]
    for number, (applies, title, labels) in enumerate(steps):
        right = results.accuracy_with({**results.corrections, **labels} if number else {})
        if applies and right.images:
            rows.append((title, f"{right.images:,}", with_interval(right.share)))
    caption = "Each line adds to those above it."
    if suggested:
        caption += " The last flatters the model, whose own answers helped to choose the suspects."
    return Table(("", "Images", "Accuracy"), rows, title="Can the accuracy be trusted?", caption=caption)


def leak_pairs(results: AuditResults, shown: slice) -> Gallery:
    all_leaks = results.causes.leaks or []
    leaks = all_leaks[shown]
    images = results.store.images(leak.row for leak in leaks)
    originals = results.store.images((leak.train_row for leak in leaks), of_training=True)
    examples = [
        Example(
            [Picture(image, "Audited"), Picture(original, "Trained on")],
            text=f"{results.title(leak.row)} and {leak.train_file or f'training image {leak.train_row}'}",
        )
        for leak, image, original in zip(leaks, images, originals, strict=True)
    ]
    caption = (
        f"{len(leaks):,} of {len(all_leaks):,}, the closest first. Each pair was aligned and compared on the pixels."
    )
    return Gallery(examples, title="Near-copies of training images", caption=caption)


def group_strip(results: AuditResults, group: WeakGroup) -> Gallery:
    rows = group.rows[: 2 * _IN_A_STRIP]
    pictures = list(map(partial(_picture, results), rows, results.store.images(rows)))
    caption = f"{sentences.group_sentence(group)} It was found on half of the images, and holds on the other half."
    return Gallery(
        [Example(pictures)], "strip", title=group.description[0].upper() + group.description[1:], caption=caption
    )
