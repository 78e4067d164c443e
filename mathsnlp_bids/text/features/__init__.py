"""From sentences to the stimulus table."""
