"""From rows to people.

screening.py sets rows aside, grouping.py joins the others by the person column, and variants.py chooses what is sent of
each person. duplicates.py finds people without such a column. judgement.py says for all of them what one person is.
"""
