"""One module for each way of fitting the weights of a split."""
