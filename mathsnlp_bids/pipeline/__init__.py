"""The nipype graphs of both levels, and the processes that run them."""
