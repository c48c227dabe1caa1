"""The loops over vectors, in C and in numpy, and the search for nearest centers."""
