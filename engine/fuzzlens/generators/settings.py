"""Everything that defines a generator's training."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.gan.image_spec import Architecture
from fuzzlens.gan.objective import Objective
from fuzzlens.messages import Fix
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Flag
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.numbers import Number
from fuzzlens.settings.referee import LEARN

# The flag of each field of the objective.
OBJECTIVE_FLAGS = {
    "kind": "objective",
    "error": "lambda1",
    "neuron": "lambda2",
    "layers": "layer",
    "keeper": "keeper",
    "anchor": "anchor",
}
USUAL_LEARN_STEPS = {"small": 3000, "photo": 35_000, "large-photo": 10_000}
_USUAL_POLISH_STEPS = 5000
_USUAL_STEER_STEPS = 1500
_Steps = Annotated[int, Number(1, 10**7, whole=True)]


class GeneratorSettings(OneModelSettings):
    """One training of a generator: the data that it learns to draw, and the model that it is steered towards."""

    subcommand = "generator train"

    why_no_learnt_referee = (
        "A learnt referee is too slow to watch a generator's training. Leave the referee out, "
        "and the campaign that uses the generator will learn one."
    )

    model: str = "lenet1"
    """The model whose faults to steer towards, named as in a campaign."""
    data: str = "mnist:train"
    """The labelled images to imitate, at most 64×64, named as in a campaign."""
    referee: Annotated[str, Flag("MODEL|none")] = "auto"
    """A second model that only watches, and measures how many images keep their label; or auto, or none."""
    reuse: str | None = None
    """A generator that has already learnt this data. Its first stage is kept, and only the steering is trained."""
    architecture: Literal["auto", "small", "photo", "large-photo"] = "auto"
    """Small networks learn digits and symbols in minutes. Photographs take about an hour of one core with bfloat16,
    and longer without. Auto takes photo for colour images up to 32×32, large-photo for larger ones, and a reused
    generator's own."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """What photo networks compute in while they learn the data. Auto takes bfloat16 on hardware that has it, where it
    is quicker."""
    learn_steps: _Steps | None = None
    """Steps spent learning to draw the data, each on one batch of images. By default 3,000 for small networks,
    35,000 for photo and 10,000 for large-photo."""
    polish_steps: Annotated[int, Number(0, 10**7, whole=True)] | None = None
    """Steps spent polishing photographs against a pretrained ResNet-18, a download of 47 MB. By default 5,000 for
    large-photo networks that learn for at least their usual steps, and otherwise 0."""
    steer_steps: Annotated[int, Number(0, 10**7, whole=True)] | None = None
    """Steps of 64 images spent steering towards the model's faults. At 0, campaigns rely on refinement alone. By
    default 1,500, but 0 for new networks that draw photographs."""
    pose: bool = False
    """Whether the generator may also shift, turn and stretch its images. Most failures then come from that, which the
    warps find with no generator. Bounded only."""
    objective: Annotated[Objective, BeforeValidator(Objective.parse)] = Objective()
    """The loss of the steering stage."""

    @model_validator(mode="after")
    def _require_something_to_train(self) -> Self:
        if self.reuse and self.steer_steps == 0:
            raise SettingsError(
                "With no steering there is nothing to train.",
                Fix(f"give {self.reuse} to a campaign as it is", "strategy", "fuzzgan:refine=20"),
            )
        return self

    def settled(self, architecture: Architecture, quick_precision: str) -> Self:
        """These settings with a value for each that was left to the networks and the device."""
        asks_for_steering = self.reuse or self.pose or self.objective != Objective()
        usual_steer_steps = _USUAL_STEER_STEPS if architecture == "small" or asks_for_steering else 0
        usual_precision = "float32" if architecture == "small" else quick_precision
        learn_steps = self.learn_steps or USUAL_LEARN_STEPS[architecture]
        settled = {
            "architecture": architecture,
            "precision": usual_precision if self.precision == "auto" else self.precision,
            "learn_steps": learn_steps,
            "polish_steps": self._polish_steps_for(architecture, learn_steps),
            "steer_steps": usual_steer_steps if self.steer_steps is None else self.steer_steps,
        }
        return self.model_copy(update=settled)

    def _polish_steps_for(self, architecture: Architecture, learn_steps: int) -> int:
        if self.polish_steps is None:
            is_mature = not self.reuse and learn_steps >= USUAL_LEARN_STEPS[architecture]
            return _USUAL_POLISH_STEPS if architecture == "large-photo" and is_mature else 0
        if self.polish_steps and (self.reuse or architecture == "small"):
            raise SettingsError(
                "Only new networks that draw photographs can be polished.", Fix("leave this out", "polish_steps")
            )
        return self.polish_steps

    def flag_values(self) -> dict[str, Any]:
        values = super().flag_values()
        values.pop("objective", None)
        for key, flag in OBJECTIVE_FLAGS.items():
            value = getattr(self.objective, key)
            if value != getattr(Objective(), key):
                values[flag] = tuple(f"{name}={weight}" for name, weight in value.items()) if key == "layers" else value
        return values

    def campaign_with(self, generator: str) -> tuple[str, dict[str, Any]]:
        """The preset of a campaign that uses this training's generator, and the settings to change in it."""
        changes = {key: value for key, value in self.flag_values().items() if key in self.model_and_data}
        changes["data"] = bundled.held_out_data_for(self.data) or self.data
        # The preset's referee knows only the preset's data, and nothing else checks a generated image.
        changes["referee"] = self.referee if self.referee != "auto" else self.referee_source or LEARN
        preset = "cifar10-fuzzgan" if bundled.family_of(self.model, self.data) == "cifar10" else "mnist-fuzzgan"
        return preset, {**changes, "profile_data": self.data, "generator": generator}

    @field_validator("referee_data", "referee_images")
    @classmethod
    def _refuse_calibration(cls, value: Any) -> Any:
        if value is not None:
            raise ValueError("a training's referee confirms no findings, so it is not calibrated. Leave this out")
        return value
