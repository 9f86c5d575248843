"""Looking at a file before anything is sent: a draft of its schema, and a check of what would be encoded."""

from data_owner.inspection.draft import draft_schema
from data_owner.inspection.examination import Examination, examine
from data_owner.inspection.report import as_html, as_text

__all__ = ["Examination", "as_html", "as_text", "draft_schema", "examine"]
