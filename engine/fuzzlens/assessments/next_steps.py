"""What to do after an assessment, the most pressing first."""

from dataclasses import dataclass, field

from fuzzlens.assessments.results import Assessment, Survey
from fuzzlens.presentation.command import as_flags, model_and_data_flags, to_command
from fuzzlens.scorecards import sentences, wording
from fuzzlens.scorecards.results import Results
from fuzzlens.scorecards.summary import is_near_chance
from fuzzlens.settings.assessment import AssessmentSettings
from fuzzlens.suites.file import ENDING
from fuzzlens.text import plural, shell_command

_CONDITIONS_NAMED = 3
_ENOUGH_IMAGES = 300  # for intervals of about five points either way
_WORTH_ANOTHER_RUN = 2  # times as many images


@dataclass(frozen=True)
class NextStep:
    """One thing to do: from a terminal with `command`, or on the dashboard's `page` with `query` in its URL."""

    title: str
    text: str
    command: str
    page: str
    query: dict[str, str] = field(default_factory=dict)


def next_steps(assessment: Assessment) -> list[NextStep]:
    """If the model is clearly fed wrongly, that is the only step, since every figure then describes the mistake."""
    steps = [_correct_the_set_up(assessment)]
    if steps[0] and (assessment.setup.corrections or _only_guesses(assessment.scorecard)):
        return [steps[0]]
    if assessment.survey:
        steps.append(_look_at_the_weaknesses(assessment.survey))
    if assessment.scorecard:
        steps.append(_repair(assessment, assessment.scorecard))
        steps.append(_measure_more(assessment, assessment.scorecard))
        steps.append(_compare_the_next_version(assessment.store.settings, assessment.scorecard))
    if assessment.survey:
        steps.append(_keep_the_findings(assessment.survey))
    return [step for step in steps if step]


def _command(*words: str) -> str:
    return shell_command(["fuzzlens", *words])


def _correct_the_set_up(assessment: Assessment) -> NextStep | None:
    settings = assessment.store.settings
    accuracy_check = assessment.setup.checks[0]
    title = "Check how the model is fed"
    if assessment.setup.corrections:
        corrected = AssessmentSettings.build({**settings.plain(), **assessment.setup.corrections})
        text = f"{accuracy_check.detail} If that is right, assess it again with the correction."
        return NextStep(title, text, to_command(corrected), "library")
    if accuracy_check.status == "good" or not assessment.setup.is_labelled:
        return None
    return NextStep(title, accuracy_check.sentence, _command("check", *model_and_data_flags(settings)), "library")


def _only_guesses(results: Results | None) -> bool:
    return results is not None and is_near_chance(results.clean, results.setup.classes)


def _look_at_the_weaknesses(survey: Survey) -> NextStep | None:
    run = survey.store.id
    counts = survey.store.counts()
    if not counts.listed:
        return None
    if survey.setup.referee and not counts.waiting:
        text = "See whether the first weaknesses could happen to your own images, and whether they would matter."
        return NextStep("Look at the pictures", text, _command("export", run, "survey.html"), "gallery", {"run": run})
    text = "Until a referee has judged a finding, its image may have been changed past recognition."
    return NextStep("Check the findings", text, _command("judge", run), "gallery", {"run": run})


def _repair(assessment: Assessment, results: Results) -> NextStep | None:
    worst = sentences.harmful_conditions(results)[:_CONDITIONS_NAMED]
    if not worst:
        return None
    named = wording.listed([results.setup.condition(name).phrase for name in worst])
    run = results.store.id
    if not results.setup.is_labelled:
        text = f"The answers change most under {named}. With labelled images you get accuracies, and can repair."
        return NextStep("Label the images", text, "", "library")
    title = f"Train against {named}"
    if not assessment.setup.can_be_trained:
        text = "FuzzLens cannot train this model. Add these changes to your own training, as docs/repair.md shows."
        return NextStep(title, text, "", "scorecard", {"run": run})
    text = "A repair retrains a copy on your training images, and says whether that beat ordinary retraining."
    command = _command("repair", run, "--data", "TRAINING_IMAGES")
    return NextStep(title, text, command, "repair", {"source": run})


def _measure_more(assessment: Assessment, results: Results) -> NextStep | None:
    wanted = min(_ENOUGH_IMAGES, assessment.setup.all_images)
    if wanted < _WORTH_ANOTHER_RUN * results.images:
        return None
    text = f"With {plural(results.images, 'image')}, the intervals are wide. A scorecard of {wanted:,} narrows them."
    larger = results.store.settings.model_copy(update={"images": wanted})
    return NextStep("Measure more images", text, to_command(larger), "scorecard", {"run": results.store.id})


def _compare_the_next_version(settings: AssessmentSettings, results: Results) -> NextStep:
    new_model = {"new_weights": "NEW_CHECKPOINT"} if settings.weights else {"new_model": "NEW_MODEL"}
    flags = [*model_and_data_flags(results.store.settings), *as_flags({**new_model, "images": results.images})]
    text = "A diff shows both versions the same images, and says where the new one is better or worse."
    return NextStep("Compare the next version", text, _command("diff", *flags), "compare", {"view": "models"})


def _keep_the_findings(survey: Survey) -> NextStep | None:
    if not survey.count:
        return None
    run = survey.store.id
    text = "Replay them on any later model, or export them as a suite, which is one file to replay in CI."
    command = _command("export", run, f"weaknesses{ENDING}")
    return NextStep("Keep the findings as tests", text, command, "compare", {"view": "replay", "campaign": run})
