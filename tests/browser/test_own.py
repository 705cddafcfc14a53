import re

import torch
import torchvision
from PIL import Image
from playwright.sync_api import expect

from fuzzlens.data import load_data
from tests.helpers import encoded, write_files


def fine_tuned(path, images, labels):
    """A ResNet-18 whose head has been fitted to these 32×32 images, saved as a training script would."""
    net = torchvision.models.resnet18(num_classes=2).eval()
    x = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(
        torch.tensor(images).permute(0, 3, 1, 2) / 255
    )
    with torch.no_grad():
        features = torch.nn.Sequential(*list(net.children())[:-1])(x).flatten(1)
        net.fc.weight.copy_((features.pinverse() @ torch.eye(2)[labels]).T * 5)
        net.fc.bias.zero_()
    torch.save({"epoch": 3, "state_dict": {f"module.{key}": each for key, each in net.state_dict().items()}}, path)


def test_a_checkpoint_and_a_messy_folder_reach_a_gallery(page, url, tmp_path):
    images, labels = load_data("cifar10:test").images[:12], [0, 1] * 6
    fine_tuned(tmp_path / "best.pth", images, labels)
    files = {
        f"{('zebra', 'ant')[labels[n]]}/{n}.PNG": encoded(Image.fromarray(x).convert(("RGB", "RGBA")[n % 2]))
        for n, x in enumerate(images)
    }
    folder = write_files(tmp_path / "pets", files | {"ant/broken.jpg": b"\xff\xd8", ".DS_Store": b"x"})
    dialog = page.get_by_role("dialog")
    page.goto(f"{url}/library")
    page.get_by_role("button", name="Add a model").click()
    dialog.get_by_role("combobox", name="Architecture").click()
    page.get_by_role("option", name="torchvision:resnet18").click()
    for label, text in (("Or its path", str(tmp_path / "best.pth")), ("Image size", "32")):
        dialog.get_by_role("textbox", name=label).fill(text)
        page.keyboard.press("Enter")
    dialog.get_by_role("button", name="Add model").click()
    expect(dialog).to_be_hidden()
    page.get_by_role("button", name="Add images").click()
    dialog.locator("input[type=file]").set_input_files(folder)
    page.wait_for_load_state("networkidle")
    expect(dialog.get_by_role("button", name=re.compile("^Remove"))).to_have_count(14)
    dialog.get_by_role("button", name="Add images").click()
    page.get_by_role("button", name="Map labels as the model reads them").click()
    expect(page.locator(".fl-checks")).to_contain_text("100.0%")
    expect(page.get_by_text("broken.jpg: ")).to_be_visible()
    page.get_by_role("button", name="Start campaign").click()
    page.locator(".fl-grid button").first.wait_for()
    page.get_by_role("link", name="See all").click()
    expect(page.locator(".fl-groups button").first).to_contain_text(
        re.compile("zebra turns into ant|ant turns into zebra")
    )
