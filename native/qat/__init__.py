"""Host checks and evidence that the QAT engines share."""
