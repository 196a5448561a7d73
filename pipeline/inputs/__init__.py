"""Where records come from: files, standard input and the generator."""
