"""An assessment: a health check, a scorecard and a survey in turn, and the one report on them all."""
