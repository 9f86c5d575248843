"""What compiled code is made of: the compiler's settings, vector instructions, and the layouts of filters in memory.

A kernel is a function that numba compiles. It may use what is in its own file and in this folder, and nothing else of
ours, because those are the files that its cached machine code is keyed on.
"""
