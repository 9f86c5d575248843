"""From raw cells to cleaned values. docs/spec/cleaning.md specifies them, and a released rule never changes.

A file is read twice. `survey_file` finds each column's conventions, such as its order of day and month, and the
survey's `clean` then applies them to one batch at a time. rules.py has what differs between the schema's versions.
"""

from data_owner.cleaning.cells import Fault
from data_owner.cleaning.cleaner import Cleaned
from data_owner.cleaning.enough import has_enough
from data_owner.cleaning.probes import cleaned_probes
from data_owner.cleaning.survey import Survey, survey_file

__all__ = ["Cleaned", "Fault", "Survey", "cleaned_probes", "has_enough", "survey_file"]
