"""From raw cells to cleaned values. docs/spec/cleaning.md specifies them, and a released rule never changes."""

from data_owner.cleaning.cleaned import Cleaned, Fault, Survey
from data_owner.cleaning.versions import cleaned_probes, has_enough, survey_file

__all__ = ["Cleaned", "Fault", "Survey", "cleaned_probes", "has_enough", "survey_file"]
