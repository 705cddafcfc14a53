"""The one place where images are judged: by the constraint, by the model's answer, and by the referee."""

from fuzzlens.oracle.constraints import Distances, satisfies
from fuzzlens.oracle.judgement import Judgement, judge
from fuzzlens.oracle.referee import Referee

__all__ = ["Distances", "Judgement", "Referee", "judge", "satisfies"]
