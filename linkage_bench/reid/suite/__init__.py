"""The graded tasks for the paper's five kinds of problem: writing them, and grading answers to them."""
