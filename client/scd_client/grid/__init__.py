"""Grid worlds and their tabular learners, after Aslancı and Coşkun's design document."""
