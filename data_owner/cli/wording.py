"""The old place of two names."""

from data_owner.cli.project_table import project_table as project_table  # ALIAS
from data_owner.cli.results import decision as decision  # ALIAS
