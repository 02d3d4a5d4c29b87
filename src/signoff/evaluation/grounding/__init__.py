"""`signoff review eval`: how well `grounded` does on labelled answers, with and without its judge."""
