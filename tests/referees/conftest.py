import pytest
import torch


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A folder with a tiny DINOv2 that sees a digit as one patch. Its random features tell most digits apart."""
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 1, "mlp_ratio": 1}
    Dinov2Model(Dinov2Config(image_size=14, patch_size=14, **sizes)).save_pretrained(folder)
    BitImageProcessor(image_mean=[0.13] * 3, image_std=[0.3] * 3).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def learning(backbone):
    """The settings of a referee that is learnt in a moment."""
    return {"referee": "learn", "referee_backbone": backbone, "referee_images": 300, "referee_confidence": 0.6}
