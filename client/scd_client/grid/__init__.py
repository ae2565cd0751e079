"""Grid worlds and their tabular learners, after the design document by Aslanci and Coskun."""
