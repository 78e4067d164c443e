"""From a dump of Wikipedia, or from plain text, to corpora of lemmas."""
