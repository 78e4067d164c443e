"""A language model's scores, assessed against the stimuli's labels and people's answers."""
