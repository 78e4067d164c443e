"""The text tools, behind the [nlp] extra. They meet the imaging side in the stimulus table."""
