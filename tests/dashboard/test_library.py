"""The Models page's health check and stored things, and the entries behind it."""

import io
import re
import zipfile

import pytest
import torch
import torchvision
from PIL import Image

import fuzzlens
from fuzzlens import library
from fuzzlens.campaign.settings import Budget, CampaignSettings
from fuzzlens.data import load_data
from fuzzlens.errors import SettingsError
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, open_store, rename_run
from fuzzlens.runs.deletion import delete_entry, delete_run
from pages.components.run_choice import run_labels
from tests.dashboard.helpers import (
    button,
    click,
    component_data,
    health_check,
    labelled,
    markup,
    open_page,
    rerun,
    said,
)
from tests.dashboard.stored_runs import stored_campaign
from tests.helpers import REFERENCE, digit_folders, encoded, fuzz, write_files


def add(kind, name, **values):
    with library.draft(kind, name) as entry:
        entry.values.update(values)
    return entry


def test_a_run_keeps_its_entry_through_a_rename_and_a_delete(tmp_path, mnist):
    model = add("model", "Mine", model=REFERENCE)
    data = add("data", "Digits", data=digit_folders(tmp_path / "d", mnist))
    run = fuzz("library:Mine", "library:Digits", inputs=1000)
    assert run.settings.model == model.source
    assert run.settings.data == data.source
    model.rename("Renamed")
    assert fuzzlens.measure(run.settings.model, run.settings.data).accuracy > 0.9
    delete_entry(data)
    assert (tmp_path / "d").is_dir()
    assert not open_page("gallery").error
    assert library.entries("data") == []
    assert fuzzlens.measure(run.settings.model, run.settings.data).accuracy > 0.9
    delete_run(open_store(run.id))
    with pytest.raises(SettingsError, match="may have been deleted"):
        fuzzlens.measure(run.settings.model, run.settings.data)


def test_an_entry_that_fails_to_open_leaves_nothing(home):
    with pytest.raises(SettingsError), library.draft("data", "x") as entry:
        entry.rename(entry.upload("a.png", b"") * 99)
    assert list((home / "library/data").iterdir()) == []


def test_the_mapping_editor_corrects_labels_for_good(tmp_path, mnist, launched):
    folder = digit_folders(tmp_path / "d", mnist, 3, {7: "a", 2: "b", 1: "c"}.get)
    data = add("data", "Words", data=folder)
    app = health_check("lenet5", data.source)
    assert button(app, "Survey only").disabled
    click(app, "Map labels as the model reads them")
    labelled(app.selectbox, "**c**, 1 image").set_value(-1)  # left out
    click(app, "Save mapping")
    click(app, "Survey only")
    settings = launched[0].settings
    result = fuzzlens.measure(settings.model, settings.data, criteria="nc")
    assert result.images == 2
    assert result.accuracy == 1


def test_a_mapping_that_leaves_out_every_label_is_refused_and_can_be_mended(tmp_path, mnist):
    data = add("data", "Two", data=digit_folders(tmp_path / "d", mnist, 2))
    app = health_check("lenet5", data.source)
    for label in "27":
        labelled(app.selectbox, f"**{label}**, 1 image").set_value(-1)
    assert "leaves out every image" in said(click(app, "Save mapping").error)
    assert library.find("data", data.source).mapping("lenet5") == ()

    data.set_mapping("lenet5", ["2=skip", "7=skip"])  # as the first release would have saved it
    app = health_check("lenet5", data.source)
    labelled(app.selectbox, "**7**, 1 image").set_value(7)
    assert "100.0%" in markup(click(app, "Save mapping"))


def test_a_zip_with_splits_names_the_field_that_chooses_one(mnist):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for row, split in enumerate(["train", "train", "train", "test", "test"]):
            archive.writestr(f"{split}/{mnist.labels[row]}/{row}.png", encoded(mnist.images[row]))
    app = click(open_page("models", model="lenet5"), "Add images")
    app.file_uploader[0].set_value([("digits.zip", content.getvalue(), "application/zip")])
    app.button(key="save-data").click()
    assert "Choose one (“Split”: test)" in said(rerun(app).error)
    with library.draft("data", "Digits") as entry:
        entry.values.update(data=entry.upload("digits.zip", content.getvalue()), split="test")

    app = health_check("lenet5", entry.source)
    assert "2 images, read at" in said(app.caption)
    assert "Splits: test, train." in said(app.caption)
    labelled(app.text_input, "Split").set_value("train")
    assert "3 images, read at" in said(click(app, "Save and check again").caption)
    assert library.find("data", entry.source).values["split"] == "train"


def test_an_entry_that_was_read_whole_asks_for_its_split_and_can_be_read_whole_again(tmp_path, mnist):
    rows = [f"{row}.png,{mnist.labels[row]},{'train' if row < 3 else 'test'}" for row in range(5)]
    files = {f"{row}.png": mnist.images[row] for row in range(5)}
    folder = write_files(tmp_path / "d", {**files, "labels.csv": "\n".join(["file,label,split", *rows]).encode()})
    app = health_check("lenet5", add("data", "Digits", data=folder).source)
    assert "Choose one (“Split”: test)" in said(app.error)
    labelled(app.text_input, "Split").set_value("all")
    assert "5 images, read at" in said(click(app, "Save and check again").caption)


def test_labels_counted_from_one_are_mended_with_one_button(tmp_path, mnist):
    data = add("data", "From one", data=digit_folders(tmp_path / "d", mnist, 20, lambda label: label + 1))
    app = health_check("lenet5", data.source)
    assert "100.0%" in markup(click(app, "Use first label 1"))


def test_class_names_in_the_wrong_order_are_reordered_and_can_be_edited(tmp_path, mnist):
    words = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    typed = [words[number] for number in (0, 7, 2, 3, 4, 5, 6, 1, 8, 9)]
    model = add("model", "Mine", model="lenet5", classes=",".join(typed))
    data = add("data", "Words", data=digit_folders(tmp_path / "d", mnist, 150, words.__getitem__))
    app = health_check(model.source, data.source)
    click(app, "Reorder the class names")
    assert library.find("model", model.source).values["classes"] == ",".join(words)
    assert library.find("data", data.source).mapping(model.source) == ()
    assert "label order" not in markup(app)
    labelled(app.text_input, "Class names").set_value(",".join(typed))
    assert "label order" in markup(click(app, "Save and check again"))


def save_fine_tuned(path, images, labels):
    """Saves a ResNet-18 whose head has been fitted to these 32×32 images, as a training script would."""
    net = torchvision.models.resnet18(num_classes=2).eval()
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    pixels = normalise(torch.tensor(images).permute(0, 3, 1, 2) / 255)
    *backbone, head = net.children()
    with torch.no_grad():
        features = torch.nn.Sequential(*backbone)(pixels).flatten(1)
        head.weight.copy_((features.pinverse() @ torch.eye(2)[labels]).T * 5)
        head.bias.zero_()
    weights = {f"module.{key}": tensor for key, tensor in net.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": weights}, path)


def messy_folder(images, labels):
    """An uploaded folder's files, by name: two classes in mixed colour modes, a broken image and a stray file."""
    files = {"pets/ant/broken.jpg": b"\xff\xd8", "pets/.DS_Store": b"x"}
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = "ant" if label == 1 else "zebra"
        mode = "RGBA" if number % 2 == 1 else "RGB"
        files[f"pets/{folder}/{number}.PNG"] = encoded(Image.fromarray(image).convert(mode))
    return files


@pytest.mark.slow
def test_a_checkpoint_and_a_messy_folder_reach_a_gallery(tmp_path, launched):
    images = load_data("cifar10:test").images[:12]
    labels = [0, 1] * 6
    save_fine_tuned(tmp_path / "best.pth", images, labels)

    app = click(open_page("models"), "Add a model")
    labelled(app.selectbox, "Architecture").set_value("torchvision:resnet18")
    labelled(app.text_input, "Or its path").set_value(str(tmp_path / "best.pth"))
    labelled(app.text_input, "Image size").set_value("32")
    click(app, "Add model")
    click(app, "Add images")
    uploads = [(name, content, "application/octet-stream") for name, content in messy_folder(images, labels).items()]
    app.file_uploader[0].set_value(uploads)
    app.button(key="save-data").click()
    rerun(app)

    click(app, "Map labels as the model reads them")
    assert "100.0%" in markup(app)
    assert "broken.jpg: " in said(app.text)
    click(app, "Survey only")
    # The same campaign, with a budget in inputs in place of its minute.
    store = create_run(launched[0].settings.model_copy(update={"budget": Budget(inputs=32), "batch_size": 32}))
    worker.work(store)
    (weaknesses,) = component_data(open_page("gallery", run=store.id), "picker")
    assert re.search("zebra turns into ant|ant turns into zebra", weaknesses["html"])


def test_runs_are_listed_with_their_size_and_their_latest_name():
    store = stored_campaign("unrefereed")
    assert run_labels([store])[store.id].startswith("DeepHunter · lenet5")
    rename_run(store, "  *new*  name ")
    assert run_labels([store])[store.id].startswith("*new* name · lenet5")
    app = open_page("models", view="stored")
    assert r"\*new\* name" in " ".join(markdown.value for markdown in app.markdown)
    assert f"{(store.folder / 'run.sqlite').stat().st_size / 1e6:.1f} MB" in said(app.caption)


def test_a_damaged_run_can_be_deleted_and_an_active_one_cannot():
    damaged = stored_campaign("unrefereed")
    (damaged.folder / "run.sqlite").write_bytes(b"damaged" * 99)
    active = create_run(CampaignSettings())
    with control.claim(active), pytest.raises(SettingsError, match="Stop it first"):
        delete_run(active)
    delete_run(damaged)
    assert [path.name for path in damaged.folder.parent.iterdir()] == [active.id]
