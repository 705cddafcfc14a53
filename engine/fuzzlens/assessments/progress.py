"""How far an assessment has come, in the same words for the terminal and the page."""

from fuzzlens.presentation import job_summary, summary
from fuzzlens.runs import AssessmentStore, control


def position(store: AssessmentStore) -> tuple[str, float]:
    """What an active assessment is doing, and how much of that is done, from 0 to 1."""
    survey = store.survey()
    scorecard = store.scorecard()
    part = survey or scorecard or store
    stage = "1 of 3, health check"
    if part is not store:
        stage = "3 of 3, survey" if survey else "2 of 3, scorecard"
    status = control.status(part)
    point = part.last_point()
    if status.reason or not point or part is store:
        return f"Stage {stage}. {status.reason.rstrip('.') or 'Starting'}…", status.share or 0.0
    if survey:
        spent = float(summary.share_spent(survey.settings, survey.progress()))
        return f"Stage {stage}. Searching: {spent:.0%} of the time spent.", spent
    return f"Stage {stage}. {job_summary.progress_sentence(point, 'image')}", point["step"] / point["steps"]
