import pytest

from tests.referees.backbones import save_timm


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A folder with a tiny DINOv2 that sees a digit as one patch. Its random features tell most digits apart."""
    folder = tmp_path_factory.mktemp("backbone")
    sizes = {"embed_dim": 128, "depth": 1, "num_heads": 1, "mlp_ratio": 1}
    return save_timm(folder, "vit_small_patch14_dinov2", side=14, img_size=14, **sizes)


@pytest.fixture(scope="session")
def learning(backbone):
    """The settings of a referee that is learnt in a moment."""
    return {"referee": "learn", "referee_backbone": backbone, "referee_images": 300, "referee_confidence": 0.6}
