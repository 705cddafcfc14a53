"""Everything that defines an assessment."""

from typing import Annotated, Self

from fuzzlens.settings.campaign import CampaignSettings
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from fuzzlens.settings.numbers import Number


class AssessmentSettings(ModelAndDataSettings):
    """A health check, a scorecard and a survey of one model on one set of images."""

    model: str = "lenet5"
    """The model under test: a bundled name, timm:NAME, torchvision:NAME, hf:NAME, library:NAME, file.py:callable, or an
    ONNX, .pt2 or TorchScript file."""
    data: str = "mnist:test"
    """The images: a bundled name, library:NAME, a folder, or a zip, CSV, npz, npy or idx file."""
    referee: str = "auto"
    """What checks that the survey's failures still show their labels: a second model; learn, to fit one from labelled
    images, with an 88 MB download; auto, for the bundled one if there is any; or none."""
    referee_confidence: Annotated[float, Number(0.5, 1)] = 0.9
    """How sure of the expected label the referee must be to confirm a finding."""
    images: Annotated[int, Number(1, 10**9, whole=True)] | None = None
    """How many images the scorecard measures. By default, what takes about three minutes, from 100 to 1,000."""
    seconds: Annotated[float, Number(1, 10**7)] = 60
    """How long the survey searches."""

    @classmethod
    def of_campaign(cls, campaign: CampaignSettings) -> Self:
        """An assessment of a campaign's model on its data, with its referee."""
        return cls.build({**campaign.model_and_data, "referee_confidence": campaign.referee_confidence})

    def for_checking(self) -> CampaignSettings:
        """The same model, data and referee in the form that the health check takes."""
        shared = {key: getattr(self, key) for key in ("referee_confidence", "device", "random_seed")}
        return CampaignSettings.build({**self.model_and_data, **shared})

    @property
    def title(self) -> str:
        return self.name or "Assessment"
