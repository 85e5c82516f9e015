"""Signs that what was read as ratings and ids is something else, such as times, markers or sizes.

Each sign leads to an error that names the way out. Where that is an option, the check is skipped
once the option is given.
"""
