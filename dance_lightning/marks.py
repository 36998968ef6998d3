"""What runs write and reports must recognise. It is apart so that a report need not import torch."""

FORMAT_VERSION = 1  # of results.json
UNFINISHED = ".unfinished"  # lies in a run folder until its results are written
TUNED = "tuned on test"


def marked_if(tuned_on_test: bool, text: str) -> str:
    return f"{text} ({TUNED})" if tuned_on_test and TUNED not in text else text
