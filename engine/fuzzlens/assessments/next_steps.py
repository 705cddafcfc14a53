"""What to do after an assessment, the most pressing first."""

from dataclasses import replace

from fuzzlens.assessments.results import AssessmentResults, SurveyResults
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.take_home import FILE as SHORTCUT_FILE
from fuzzlens.messages import Message
from fuzzlens.records import Check
from fuzzlens.scorecards import sentences
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.run import as_flags
from fuzzlens.suites.file import ENDING
from fuzzlens.text import listed, plural, shell_command
from fuzzlens.views.view import Step

_CONDITIONS_NAMED = 3
_ENOUGH_IMAGES = 300  # for intervals of about five points either way
_WORTH_ANOTHER_RUN = 2  # times as many images


def next_steps(assessment: AssessmentResults) -> list[Step]:
    """If the model is clearly fed wrongly, little else is said, since every figure then describes that mistake."""
    steps = [step for step in _candidates(assessment) if step]
    if assessment.store.in_memory:  # no command can name its objects
        return [replace(step, command="") for step in steps]
    return steps


def _candidates(assessment: AssessmentResults) -> list[Step | None]:
    correction = _correct_the_set_up(assessment)
    steps = [_remove_the_shortcut(assessment), correction]
    if correction and (assessment.setup.corrections or _only_guesses(assessment.scorecard)):
        return steps
    if assessment.audit:
        steps.append(_look_at_the_mistakes(assessment.audit))
    if assessment.survey:
        steps.append(_look_at_the_weaknesses(assessment.survey))
    if assessment.scorecard:
        steps.append(_repair(assessment, assessment.scorecard))
        steps.append(_measure_more(assessment, assessment.scorecard))
        steps.append(_compare_the_next_version(assessment.store.settings, assessment.scorecard))
    if assessment.survey:
        steps.append(_keep_the_findings(assessment.survey))
    return steps


def _command(*words: str) -> str:
    return shell_command(["fuzzlens", *words])


def _model_and_data_flags(settings: OneModelSettings) -> list[str]:
    return as_flags({key: value for key, value in settings.flag_values().items() if key in settings.model_and_data})


def _correct_the_set_up(assessment: AssessmentResults) -> Step | None:
    settings = assessment.store.settings
    accuracy_check = assessment.setup.checks[0]
    title = "Check how the model is fed"
    if assessment.setup.corrections:
        corrected = AssessmentSettings.build({**settings.plain(), **assessment.setup.corrections})
        text = Message(accuracy_check.detail, "If that is right, assess it again with the correction.")
        return Step(title, text, corrected.command(), "library")
    if accuracy_check.status == "good" or not assessment.setup.is_labelled:
        return None
    if _misses_a_class(assessment.scorecard, accuracy_check):
        title = "Look at the class that it misses"
    return Step(title, accuracy_check.sentence, _command("check", *_model_and_data_flags(settings)), "library")


def _misses_a_class(results: ScorecardResults | None, accuracy_check: Check) -> bool:
    """Whether that, and no mistake in feeding, is what the health check warns of."""
    missed = results.clean_accuracy.missed_sentence(results.setup.class_names) if results else ""
    return bool(missed) and missed in accuracy_check.detail


def _only_guesses(results: ScorecardResults | None) -> bool:
    return results is not None and results.clean_accuracy.is_guessing


def _remove_the_shortcut(assessment: AssessmentResults) -> Step | None:
    audit = assessment.audit
    if audit is None or not audit.shortcuts:
        return None
    run = audit.store.id
    title = f"Remove the shortcut to {listed([audit.name(test.label) for test in audit.shortcuts])}"
    if not (assessment.setup.can_be_trained and assessment.setup.is_labelled):
        text = "Save the remedy, which paints the mark out and pastes it on every class alike, and train with it."
        return Step(title, text, _command("export", run, SHORTCUT_FILE), "audit", {"run": run})
    text = "A repair retrains a copy with the mark dealt out by lot, so that it has to learn the class itself."
    training = [] if audit.setup.has_training else ["--data", "TRAINING_IMAGES"]
    return Step(title, text, _command("repair", run, *training), "repair", {"source": run})


def _look_at_the_mistakes(audit: AuditResults) -> Step | None:
    if not audit.mistakes:
        return None
    run = audit.store.id
    text = f"It gets {plural(audit.mistakes, 'unchanged image')} wrong. Some of those may have the wrong label."
    query = {"run": run, "view": "mistakes"}
    return Step("Look at its real mistakes", text, _command("export", run, "images.csv"), "audit", query)


def _look_at_the_weaknesses(survey: SurveyResults) -> Step | None:
    run = survey.store.id
    counts = survey.store.counts()
    if not counts.listed:
        return None
    if survey.setup.referee and not counts.waiting:
        text = "See whether the first weaknesses could happen to your own images, and whether they would matter."
        return Step("Look at the pictures", text, _command("export", run, "survey.html"), "gallery", {"run": run})
    text = "Until a referee has judged a finding, its image may have been changed past recognition."
    return Step("Check the findings", text, _command("judge", run), "gallery", {"run": run})


def _repair(assessment: AssessmentResults, results: ScorecardResults) -> Step | None:
    worst = sentences.harmful_conditions(results)[:_CONDITIONS_NAMED]
    if not worst:
        return None
    named = listed([results.setup.condition(name).phrase for name in worst])
    run = results.store.id
    if not results.setup.is_labelled:
        text = f"The answers change most under {named}. With labelled images you get accuracies, and can repair."
        return Step("Label the images", text, "", "library")
    title = f"Train against {named}"
    if not assessment.setup.can_be_trained:
        text = "FuzzLens cannot train this model. Add these changes to your own training, as docs/repair.md shows."
        return Step(title, text, "", "scorecard", {"run": run})
    text = "A repair retrains a copy on your training images, and says whether that beat ordinary retraining."
    command = _command("repair", run, "--data", "TRAINING_IMAGES")
    return Step(title, text, command, "repair", {"source": run})


def _measure_more(assessment: AssessmentResults, results: ScorecardResults) -> Step | None:
    wanted = min(_ENOUGH_IMAGES, assessment.setup.all_images)
    if wanted < _WORTH_ANOTHER_RUN * results.images:
        return None
    text = f"With {plural(results.images, 'image')}, the intervals are wide. A scorecard of {wanted:,} narrows them."
    larger = results.store.settings.model_copy(update={"images": wanted, "focus": False})
    return Step("Measure more images", text, larger.command(), "scorecard", {"run": results.store.id})


def _compare_the_next_version(settings: AssessmentSettings, results: ScorecardResults) -> Step:
    new_model = {"new_weights": "NEW_CHECKPOINT"} if settings.weights else {"new_model": "NEW_MODEL"}
    flags = [*_model_and_data_flags(results.store.settings), *as_flags({**new_model, "images": results.images})]
    text = "A diff shows both versions the same images, and says where the new one is better or worse."
    return Step("Compare the next version", text, _command("diff", *flags), "compare", {"view": "models"})


def _keep_the_findings(survey: SurveyResults) -> Step | None:
    if not survey.count:
        return None
    run = survey.store.id
    text = "Replay them on any later model, or export them as a suite, which is one file to replay in CI."
    command = _command("export", run, f"weaknesses{ENDING}")
    return Step("Keep the findings as tests", text, command, "compare", {"view": "replay", "campaign": run})
