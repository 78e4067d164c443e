"""Arrays in, arrays out: the statistics of both levels."""
