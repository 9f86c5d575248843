"""Encoding 1. Projects that began on it stay on it, so nothing in this folder may change a value or a bit."""

from data_owner.cleaning import cleaned_probes, has_enough, survey_file
from data_owner.encoding.filters import Encoder, set_bit_bounds
from data_owner.encoding.scheme import Scheme

SCHEME = Scheme(
    version=1,
    survey=survey_file,
    has_enough=has_enough,
    encoder=Encoder,
    set_bit_bounds=set_bit_bounds,
    probes=cleaned_probes,
)
