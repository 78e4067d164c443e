"""GloVe (Pennington, Socher and Manning 2014): counting and training."""
